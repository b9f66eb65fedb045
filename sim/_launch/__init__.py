"""`simulate`: takes arguments and options through every stage to a `Result`."""
