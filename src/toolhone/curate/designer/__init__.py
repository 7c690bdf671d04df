"""Has a model design the whole catalog, and holds its answer to our checks."""
