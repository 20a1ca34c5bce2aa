"""All 256 masks of eight passages of about 50 tokens, against plain batched forward passes.

    python benchmarks/answers.py [MODEL]

The plain passes get every advantage but sharing: prompts are ready and sorted by length, only the
answer's positions reach the output layer, and a trial picks the fastest of three batch sizes. Ours
includes making the game and tokenising. The passages are model-written.
"""

import logging
import resource
import sys
import time
from functools import partial

import numpy as np
import torch
import transformers
from common import all_masks

import harsanyi as hs

QUESTION = "In which city was the designer of the Orla Bridge born?"
ANSWER = "She was born in the city of Split."
PASSAGES = [
    "The Orla Bridge was designed by Mira Kovac, who won an open contest against forty other "
    "firms. Her plan used a single steel arch, so that ships could pass below it at high tide "
    "without waiting for the deck to be raised.",
    "The old ferry had crossed the same river for two hundred years. It carried carts, cattle and "
    "later cars, but it stopped whenever there was ice or fog, and the people of the east bank "
    "were then cut off from the hospital for days.",
    "Mira Kovac was born in Split and grew up beside its harbour, where her father repaired "
    "fishing boats. She studied engineering in Vienna, and worked on tunnels in the Alps for ten "
    "years before she opened an office of her own.",
    "Tom Berg, who led the building work, was born in Oslo. He had already raised three bridges in "
    "the north, and he brought most of his crew with him. They lived in a row of wooden houses "
    "that still stands near the western ramp.",
    "Work began in the spring of 1994 and was meant to take three years. A flood in the second "
    "winter swept away one of the cranes, and the bridge opened fourteen months late, at a cost "
    "that was a fifth above the first estimate.",
    "In an interview on the opening day, Kovac said that the shape of the arch came from the hulls "
    "that she had seen as a child in Split, the city of her birth. She added that she had drawn it "
    "first on the back of a train ticket.",
    "About thirty thousand vehicles now cross the bridge on a working day. A toll was charged "
    "until 2011, when the loans had been paid back. Cyclists and walkers have a lane of their own "
    "on the south side, which is lit through the night.",
    "The town holds a festival on the bridge every June, when it is closed to traffic for one "
    "evening. Long tables are set out from one bank to the other, a band plays under the arch, and "
    "the night ends with fireworks over the water.",
]


def plain(model, prompts, answer, size):
    """The answer's log-odds after each prompt, in batches padded on the left."""
    logs = []
    for start in range(0, len(prompts), size):
        rows = [torch.tensor(prompt + answer[:-1]) for prompt in prompts[start : start + size]]
        ids, seen = (
            torch.nn.utils.rnn.pad_sequence(each, batch_first=True, padding_side="left")
            for each in (rows, [torch.ones_like(row) for row in rows])
        )
        options = {"position_ids": (seen.cumsum(1) - 1).clamp_min(0), "use_cache": False}
        with torch.no_grad():
            logits = model(ids, attention_mask=seen, logits_to_keep=len(answer), **options).logits
        logs.append(logits.log_softmax(-1)[:, range(len(answer)), answer].sum(1))
    return torch.cat(logs).double().exp().logit().numpy()


def prompt_ids(tokenizer, mask):
    context = " ".join(np.array(PASSAGES)[mask])
    turn = [{"role": "user", "content": f"Context: {context}\n\nQuestion: {QUESTION}"}]
    return tokenizer.apply_chat_template(turn, add_generation_prompt=True)["input_ids"]


def timed(job):
    start = time.process_time()
    return job(), time.process_time() - start


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main(name="HuggingFaceTB/SmolLM2-135M-Instruct"):
    logging.getLogger("harsanyi").setLevel(logging.ERROR)
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    masks, answer = all_masks(len(PASSAGES)), tokenizer.encode(ANSWER, add_special_tokens=False)
    prompts = [prompt_ids(tokenizer, mask) for mask in masks]
    passage = np.mean([len(tokenizer.encode(text)) for text in PASSAGES])
    print(f"{name}, {torch.get_num_threads()} threads, {passage:.0f} tokens a passage")
    plain(model, prompts[-1:], answer, 1)
    before = peak_megabytes()

    def explain():
        return hs.explain(hs.answer(model, QUESTION, PASSAGES, answer=ANSWER, tokenizer=tokenizer))

    concepts, ours = timed(explain)
    print(f"peak MB: {before:,.0f} after one plain pass, {peak_megabytes():,.0f} after ours")
    order = np.argsort([len(prompt) for prompt in prompts])
    ready = [prompts[i] for i in order]
    trials = {n: timed(partial(plain, model, ready[120:136], answer, n))[1] for n in (2, 4, 16)}
    size = min(trials, key=trials.get)
    own, theirs = timed(partial(plain, model, ready, answer, size))
    print(f"plain, in batches of {size}: {theirs:.0f} CPU seconds")
    print(f"ours: {ours:.0f} CPU seconds, {theirs / ours:.2f} times as fast")
    print(f"largest difference in log-odds: {np.abs(concepts(masks[order]) - own).max():.1e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
