"""Predictions against measured times, and fitting a device to them. It imports nothing, so the CLI starts fast."""
