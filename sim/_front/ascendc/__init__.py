"""Ascend C: a C++ program is built against headers that only record, and each launch of it is simulated."""

SUFFIXES = (".asc", ".cpp", ".cc", ".cxx", ".cce")
