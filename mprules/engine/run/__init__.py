"""Running the cells: resolving their cycles, and iterating until they settle."""
