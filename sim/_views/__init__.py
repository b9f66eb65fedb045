"""Tables, verdicts, pictures and exports. Each reads a `Record` and nothing else."""
