"""What a launch returns."""
