"""Exact values and dividends from a model's trees, with no mask evaluated.

Each library's file reads its models into a `forest`. One score of that is a `flat` forest, whose
leaves see a `background` as patterns. An `explainer` joins the two, and gives many rows their
`shapley` values, their `dividends` and the sums of their `interactions`. It gives one `row` its
whole game as cubes, which `listing` turns into a result. Only `forest` and `listing` need no numba.
"""
