"""The subset lattice, games and concepts. Importing any of it loads NumPy alone."""
