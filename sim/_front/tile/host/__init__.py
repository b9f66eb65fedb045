"""What the host code of an asctile script calls."""
