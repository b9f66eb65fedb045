"""From the graph to the operations, buffers and flags of a program."""
