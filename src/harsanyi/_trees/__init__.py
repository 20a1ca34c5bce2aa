"""Dividends read from a model's trees, with no mask evaluated.

Each library's file reads its models into a `forest`. One score of that is a `grove`. Where paths
are short, `leaves` counts the background once for all rows; otherwise `walk` follows each row. Both
give a row's game as cubes, which `listing` turns into a result. A `reading` holds what this needs.
"""
