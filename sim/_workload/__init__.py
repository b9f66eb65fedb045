"""The seam: all that the engine and the observers may know of a launch, whichever front end it came from."""
