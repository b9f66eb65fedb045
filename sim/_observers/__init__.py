"""Values and checks. They watch a pass of their own, so they cannot change the timing."""
