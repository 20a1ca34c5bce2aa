"""Citations through a real server, against the same weights run locally.

    python benchmarks/served.py URL [NAME_ON_SERVER [HUGGING_FACE_NAME]]

The server must hold the model in float32 for the two to agree closely. The passages are
model-written.
"""

import sys

import numpy as np
from common import all_masks

import harsanyi as hs

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = [
    {"role": "system", "content": "Answer briefly."},
    {"role": "user", "content": "{context}\nWhere was Mira born?"},
]
PASSAGES = ["Mira was born in Split.", "Split is Mira's birthplace.", "Tom sells café chairs."]
GIVEN = "She was born in Split. Tom sells café chairs. 猫很好。"


def main(url, name=MODEL, local=MODEL):
    masks, server = all_masks(len(PASSAGES)), hs.served(url, name, tokenizer=local)
    for answer in (None, GIVEN):
        there, here = (
            hs.cite(model, CHAT, PASSAGES, answer=answer, max_new_tokens=24)
            for model in (server, local)
        )
        print(f"{there}\n\nthe same answer locally: {there.answer == here.answer}")
        print(f"the same findings: {there.findings == here.findings}")
        pairs = zip(there.concepts, here.concepts, strict=True)
        gap = max(np.abs(one(masks) - other(masks)).max() for one, other in pairs)
        print(f"largest difference in log-odds: {gap:.1e}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
