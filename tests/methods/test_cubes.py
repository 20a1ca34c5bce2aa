"""Sums of cubes against their definition, across the borders of words, bytes and blocks."""

import numpy as np
import pytest
from gated import random_rules, rules_value
from planted import subsets
from pytest import approx

from harsanyi._core import cubes
from harsanyi._core.cubes import Cubes, MaskSet


@pytest.mark.parametrize(("count", "n", "rows"), [(1, 3, 1), (9, 65, 0), (700, 130, 4099)])
def test_values_sums_and_benefits(count, n, rows):
    present, absent, weights = rules = random_rules(count, n, seed=count)
    game = Cubes(n, cubes.pack(present), cubes.pack(absent), weights)
    rng = np.random.default_rng(0)
    masks, numbers = rng.random((rows, n)) < 0.6, rng.normal(size=rows)
    assert game.values(masks) + 0.5 == approx(rules_value(rules, masks))
    holds = ~masks @ present.T.astype(float) + masks @ absent.T.astype(float) == 0
    assert not rows or MaskSet(masks).sums(game, numbers) == approx(numbers @ holds, abs=1e-3)

    variables, context = np.flatnonzero(present[0] | absent[0]).tolist(), (n - 1,)
    variables = tuple(sorted({0, *variables} - {n - 1}))
    parts = list(subsets(variables))
    corners = np.array([np.isin(range(n), part + context) for part in parts])
    signs = [(-1) ** (len(variables) - len(part)) for part in parts]
    assert game.benefit(variables, context) == approx(rules_value(rules, corners) @ signs)
