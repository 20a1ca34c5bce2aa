"""One module for each experiment: `run(lab)` measures, and `tables(numbers)` reports."""
