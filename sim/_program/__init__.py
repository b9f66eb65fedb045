"""What a front end records: scalars, control flow, buffers and calls of operations."""
