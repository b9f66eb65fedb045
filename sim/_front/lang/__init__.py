"""The kernel language that `ascendsim.a2` and `ascendsim.a5` export. It only builds a program."""
