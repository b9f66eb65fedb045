"""A launch from Python: a host is written for the kernel, and arrays, numbers and dicts become its arguments."""
