"""One definition per operation: side, pipe, operand rules, footprint, effect and cost."""
