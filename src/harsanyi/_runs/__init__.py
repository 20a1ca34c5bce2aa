"""Whole data sets: solvers turn rows into blocks of dividends, and a `Run` adds those up."""
