"""Whether real models' sentences are cited rightly, and invented ones marked.

    python benchmarks/citations.py [MODEL ...] [--development]

Each answer has two sentences that restate the first and the second source, and two that no source
holds. Sentences and sources are shuffled. All are model-written, and the labels model-labelled.
"""

# ruff: noqa: E501
import logging
import sys
from collections import Counter

import numpy as np

import harsanyi as hs

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small"]
# Each is a question, four sources, and four sentences. The thresholds were chosen on these:
DEVELOPMENT = """What do we know of the bridge?
Mira Kovac designed the bridge. It opened in 1998. The ferry stopped in fog. A band plays in June.
Its designer was Mira Kovac. The opening took place in 1998. It has two red towers. Water boils when it is heated.

How did the trial go?
The trial enrolled 240 adults. The main side effect was nausea. Nurses phoned weekly. A charity paid.
There were 240 participants. Some patients suffered from nausea. The drug is sold in Canada. I hope that this helps!

Tell me about the lighthouse.
The stone came from Aberdeen. The last keeper was Ewan Muir. Puffins nest nearby. It runs on solar power.
It was built of Aberdeen stone. Ewan Muir kept it last. A museum stands beside it. The sea is salty.

What is the hotel like?
The hotel has 42 rooms. Breakfast is served on the roof. The lifts are slow. Dogs are welcome.
Guests can choose among 42 rooms. You have breakfast on the roof. The pool is heated all year. Paris is in France."""
HELD_OUT = """Who is Nadia?
Nadia teaches chemistry. She lives in Bergen. Paul drinks tea. The lake froze last winter.
She is a chemistry teacher. Her home is in Bergen. She has three brothers. Cats are mammals.

What happened to the mill?
The mill burned in 1904. Greta Holm rebuilt it. Wool prices rose. The well has run dry.
A fire destroyed it in 1904. It was restored by Greta Holm. Today it houses a cinema. Let me know if you need more.

What does the report say?
Sales grew by 17 percent. A plant opened in Porto. The canteen was painted. The auditors came in May.
Revenue was up 17 percent. The firm has a new plant in Porto. The chairman will retire soon. The sun rises in the east.

Describe the new phone.
Its battery lasts 31 hours. The case is made of bamboo. It ships in a grey box. The shop shuts at six.
One charge gives 31 hours of use. It has a bamboo case. The camera can film under water. That is a good question.

How was the match?
Omar scored twice. The game was played in Lyon. It rained all evening. Tickets sold out.
Two goals came from Omar. Lyon hosted the game. The goalkeeper broke a finger. A week has seven days.

What should I know about the museum?
The museum is closed on Tuesday. Entry costs 12 francs. The roof is new. Owls live in the park.
Do not go on a Tuesday. A ticket is 12 francs. Its best work is a bronze horse. Enjoy your visit!"""


def outcomes(model, case, rng):
    question, *lines = case.splitlines()
    sources, sentences = (line.replace(". ", ".\n").splitlines() for line in lines)
    order, places = rng.permutation(4), rng.permutation(4)
    answer = " ".join(sentences[i] for i in order)
    citations = hs.cite(model, question, [sources[i] for i in places], answer=answer)
    for i, support in zip(order, citations.supports, strict=True):
        cited = {places[j] for j in support.sources}
        if i >= 2:
            yield "invented: " + ("cited" if cited else "marked")
        elif i in cited:
            yield "restated: " + ("its source" if len(cited) == 1 else "its source and others")
        else:
            yield "restated: " + ("only other sources" if cited else "marked")


def main(*arguments):
    logging.getLogger("harsanyi").setLevel(logging.ERROR)
    cases = (DEVELOPMENT if "--development" in arguments else HELD_OUT).split("\n\n")
    for model in [each for each in arguments if not each.startswith("--")] or MODELS:
        rng = np.random.default_rng(0)
        counts = Counter(found for case in cases for found in outcomes(model, case, rng))
        print(model, *(f"{count:4} {name}" for name, count in sorted(counts.items())), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
