"""A recorded program as a workload."""
