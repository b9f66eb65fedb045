"""Analyses and rewrites of the traced graph."""
