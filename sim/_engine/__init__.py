"""Runs a program in time: instruction workload, SimPy pipes and the shared memory system."""
