"""`explain` on text, against the model's bare forward passes on ready-made batches.

The bare passes use the fastest of several batch sizes, and a language model computes the logits
of its last position only. Their cost is the same for every mask, so it is timed on the first 128
(16 after the long prompt) and scaled. "explain" includes making the game, and excludes loading
the model.
"""

import logging

import torch
import transformers
from common import all_masks, race

import harsanyi as hs

STORY = "The old man walked slowly down the long road to the river"  # one token a word
REVIEW = "The film is not as bad as they say"
PROMPT = "Read the story below and go on with it in the same plain style. " * 7
TIMED = 128


def compare(label, model, tokenizer, text, rounds, fixed=None, **options):
    baseline = None if tokenizer.mask_token else "unknown"  # texts of one length batch best

    def make():
        return hs.text(model, text, tokenizer=tokenizer, fixed=fixed, baseline=baseline)

    game = make()
    n = len(game.names)
    timed = 16 if fixed else TIMED
    ids = torch.tensor(game.masker(all_masks(n)[:timed]))

    def bare(size):
        with torch.no_grad():
            for batch in ids.split(size):
                model(batch, **options)

    jobs = {size: lambda size=size: bare(size) for size in ((8,) if fixed else (32, 64))}
    seconds = race(jobs | {"explain": lambda: hs.explain(make())}, rounds)
    ours, floor = seconds.pop("explain"), min(seconds.values()) * 2**n / timed
    print(f"{label:34} {n:5} {floor:8.2f} {ours:10.2f} {ours / floor:7.2f} {floor / ours:8.1f}")


def main():
    logging.getLogger("harsanyi").setLevel(logging.ERROR)
    transformers.logging.disable_progress_bar()
    print(f"{torch.get_num_threads()} threads")
    print(f"{'':34} words   bare s  explain s   ratio  speed-up")
    gpt = transformers.pipeline("text-generation", "distilbert/distilgpt2", device="cpu")
    last = {"logits_to_keep": 1, "use_cache": False}
    for words, rounds in ((10, 3), (12, 1)):
        compare(
            "distilgpt2", gpt.model, gpt.tokenizer, " ".join(STORY.split()[:words]), rounds, **last
        )
    text, label = PROMPT + " ".join(STORY.split()[:10]), "distilgpt2 after 105 fixed tokens"
    assert len(gpt.tokenizer.encode(text)) == 115
    compare(label, gpt.model, gpt.tokenizer, text, 1, fixed=(0, len(PROMPT)), **last)
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    bert = transformers.pipeline("text-classification", name, device="cpu")
    compare("DistilBERT (plain path)", bert.model, bert.tokenizer, REVIEW, 3)


if __name__ == "__main__":
    main()
