"""Concepts from far fewer than 2^n calls.

1. `_design` picks the masks to measure: most uniform, some nearly full, some of any size.
2. `_teacher` cross-validates two regressions on them: a few concepts (`_sparse`), and a kernel
   machine (`_kernel`). Where the few concepts predict as well, they are the answer.
3. Otherwise `_readout` turns a blend of both into concepts, by asking it about many more masks.
4. `_trust` states how well the result does on masks that it has not seen.
"""

from harsanyi._methods.estimate._estimate import estimate
from harsanyi._methods.estimate._summary import summarize_estimate

__all__ = ["estimate", "summarize_estimate"]
