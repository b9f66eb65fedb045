"""Register functions: a call is unrolled over its real addresses, then checked, timed and evaluated."""
