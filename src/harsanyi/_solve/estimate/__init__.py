"""Concepts from far fewer than 2^n calls.

1. `design` picks the masks to measure: most uniform, some nearly full, some of any size. Where
   `rare` doubts a large effect, `hunt` spends calls to isolate its variables.
2. `teachers` cross-validates two regressions on them: a few concepts (`sparse`), and a kernel
   machine (`kernel`). Where the few concepts predict as well, they are the answer.
3. Otherwise `readout` turns a blend of both into concepts, by asking it about many more masks.
   For games in which few variables matter, `prior` takes the kernel machine's place, and
   `steer` lets it choose about half of the masks.
4. `trust` states how well the result does on masks that it has not seen.
"""

from harsanyi._solve.estimate.fit import estimate

__all__ = ["estimate"]
