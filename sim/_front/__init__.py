"""The front ends. Each turns a user's kernel into a recording, and keeps its language's quirks to itself."""
