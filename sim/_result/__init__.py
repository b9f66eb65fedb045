"""What a run returns, and its saved form."""
