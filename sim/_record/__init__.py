"""A finished run as plain data, and its file."""
