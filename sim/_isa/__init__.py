"""The vocabulary of every later stage: a core's parts, bytes, flags and instructions."""
