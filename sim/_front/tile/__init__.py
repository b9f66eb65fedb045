"""The tile language: `front` traces a kernel into a graph, `passes` refine it, `lower` makes it a program."""
