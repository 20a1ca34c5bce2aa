"""Estimate concepts from far fewer than 2^n calls. `estimator` runs these steps.

1. Masks follow the seed's sequence: most uniform, some nearly full, some of any size. Where `rare`
   doubts a large effect, it spends calls to isolate its variables. For the sources of an answer,
   of which few matter, `sources` chooses the masks.
2. `predictors` cross-validates a few concepts (`sparse`) against a kernel machine (`kernel`), or
   for sources a Gaussian process (`prior`). Where the few predict as well, they are the answer.
3. Otherwise `readout` turns the better predictor into concepts, by asking it about many masks.
4. `fit` states how well the result does on unseen masks, and how sure each concept is.
"""
