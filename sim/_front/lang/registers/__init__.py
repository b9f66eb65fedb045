"""The a5 register functions. See docs/registers.md."""
