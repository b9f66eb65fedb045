"""Runs a program in time: instruction streams, SimPy pipes and the shared memory system."""
