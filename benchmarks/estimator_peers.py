"""Run the peers for `estimator.py`, in an environment made from `peers-requirements.txt`.

Usage: python estimator_peers.py JOB.npz ANSWER.npz
"""

import sys
import time
import types
import warnings

import numpy as np


def rebuild(moebius, masks):
    return sum(effect * masks[:, list(concept)].all(axis=1) for concept, effect in moebius.items())


def proxyspex(job):
    """ProxySPEX with its defaults, on measured masks from its own (uniform) distribution."""
    from shapiq import ProxySPEX

    class Peer(ProxySPEX):
        def fourier_to_moebius(self, four_dict):
            self.fourier = four_dict
            return super().fourier_to_moebius(four_dict)

        def _process_moebius(self, moebius_transform):
            self.moebius = moebius_transform
            return super()._process_moebius(moebius_transform)

    masks, fresh = job["masks"], job["fresh"]
    peer = Peer(n=masks.shape[1], index="SV", max_order=1, random_state=0)
    peer._sampler = types.SimpleNamespace(sample=lambda _: None, coalitions_matrix=masks)
    start = time.process_time()
    peer.approximate(len(masks), lambda _: job["values"])
    answer = {"seconds": time.process_time() - start, "concepts": len(peer.moebius)}
    answer["all"] = rebuild(peer.moebius, fresh)
    answer["trees"] = peer.proxy_model.predict(fresh)  # before it reads terms out of them
    ranked = sorted(filter(None, peer.fourier), key=lambda term: -abs(peer.fourier[term]))
    for size in (20, 50):  # its own short form: the largest Fourier terms
        terms = {term: peer.fourier.get(term, 0.0) for term in [(), *ranked[:size]]}
        answer[f"top{size}"] = rebuild(ProxySPEX.fourier_to_moebius(peer, terms), fresh)
    return answer


def kernelshap(job):
    """Shapley values from shap's KernelExplainer, which picks its own masks from a full table."""
    from shap import KernelExplainer

    table = job["table"]
    n = len(table).bit_length() - 1
    np.random.seed(0)  # noqa: NPY002 - shap draws from the global state
    explainer = KernelExplainer(
        lambda X: table[X.astype(int) @ 2 ** np.arange(n)], np.zeros((1, n))
    )
    calls = int(job["budget"]) - 2
    return {"values": explainer.shap_values(np.ones(n), nsamples=calls, l1_reg=0, silent=True)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    job = dict(np.load(sys.argv[1]))
    np.savez(sys.argv[2], **(kernelshap if "table" in job else proxyspex)(job))
