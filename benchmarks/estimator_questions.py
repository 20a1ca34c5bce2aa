"""The questions of `answer_estimates.py`, as functions from masks of sources to log-odds.

A language model wrote the questions and their sources. Each has 24 sources: the sentences of an
article, or else evidence, distractors and unrelated sentences in a seeded random order.
"""

import functools
import warnings

import numpy as np
from estimator_games import Function, remembered

import harsanyi as hs

SOURCES = 24
MODELS = {"flan-t5": "google/flan-t5-small", "SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct"}
UNRELATED = """The bakery opens at six. Rain fell all through March. A heron stood by the pond.
The library has a new roof. Tickets are sold at the gate. The choir meets on Mondays.
Snow closed the mountain road. The market sells fresh herbs. Bees nest in the old wall.
The clock tower needs paint. A storm broke two windows. The school has a small garden.
Lunch is served at noon. The lake froze last winter. Owls hunt behind the barn.
The mayor rides a bicycle. The well has run dry. Apples ripen in the autumn.
The hall seats ninety people. Fog often hides the coast. The post arrives late.
A fox crossed the field. The stairs are very steep. Candles lit the long table.
The map hangs by the door. Wool prices rose again. The path ends at a gate.
Children play in the square. The kettle is made of copper. Moss covers the north side."""
LIGHTHOUSE = """Skerry Light stands on a rock off Orkney. Work on it began in 1841.
Its engineer was Alan Reid. Reid had trained in Glasgow. His brother built harbours.
The stone came from Aberdeen. Barges carried it north. One barge sank in a gale.
Nobody was drowned. The lamp was first lit in 1846. It burned whale oil.
Paraffin came in 1880. The tower is 38 metres tall. It has 170 steps.
Three keepers lived there. They kept goats and hens. Supplies came once a month.
A foghorn was added in 1902. The last keeper was Ewan Muir. Muir left in 1989.
The light then became automatic. It runs on solar power. Puffins nest below it.
Boats bring visitors in summer."""
TRIAL = """A clinic in Leeds tested a new drug. The drug is called Velorin. It treats migraine.
Dr Osei led the trial. It enrolled 240 adults. Most of them were women.
Half received the drug. The others received a placebo. Each took one pill a day.
The trial lasted twelve weeks. Patients kept a diary. Nurses phoned them weekly.
Attacks fell by half with the drug. They fell by a tenth with placebo.
The main side effect was nausea. Some patients felt dizzy. Nausea made nine people stop.
No one went to hospital. A charity paid for the trial. The maker gave the pills.
The results appeared in May. Dr Lund wrote a critique. She wants a longer trial.
One is planned in Bristol."""

# The estimator was developed on these, so they are not reported.
DEVELOPMENT = [
    (
        "Where was Mira born?",
        "Mira was born in Lisbon. Tom was born in Oslo. Mira works in Cairo. Ana lives in Rome.",
    ),
    (
        "What colour is the ferry?",
        "The ferry is green. They painted the ferry green. The bus is red. The tram is yellow. "
        "The ferry leaves at nine.",
    ),
    (
        "What does the captain of the Tern play?",
        "Ivo is the captain of the Tern. Ivo plays the violin. Lena plays the flute. Lena is the "
        "cook. Max plays the drums.",
    ),
    (
        "When and where is the fair held?",
        "The fair is held in June. Dover hosts the fair. The race is held in April. York hosts "
        "the race.",
    ),
    (
        "In which year was the bridge built?",
        "The bridge was built in 1887. The church was built in 1652. The mill burned in 1904. The"
        " bridge is made of iron. The dam was built in 1931.",
    ),
    (
        "Who won the chess cup?",
        "Priya won the chess cup. The chess cup went to Priya. Omar won the tennis cup. Jonas "
        "lost the chess final.",
    ),
]
HELD_OUT = [
    (
        "What does Nadia drink at breakfast?",
        "Nadia drinks cocoa at breakfast. Paul drinks tea at breakfast. Nadia drinks water at "
        "night. Nadia eats toast.",
    ),
    ("Where did the engineer of Skerry Light train?", LIGHTHOUSE),
    (
        "Where does the owner of the mill live?",
        "Greta owns the mill. Greta lives in Bergen. Felix owns the shop. Felix lives in Turin.",
    ),
    (
        "Which river runs through Alden?",
        "The Wye runs through Alden. Alden lies on the river Wye. The Exe runs through Barton. "
        "Alden has two inns.",
    ),
    ("What was the main side effect of Velorin?", TRIAL),
    (
        "What did Leo buy, and for whom?",
        "Leo bought a scarf. The scarf was for his aunt. Mia bought a clock. The clock was for "
        "her son. Leo sold a coat.",
    ),
    ("Who was the last keeper, and when did he leave?", LIGHTHOUSE),
    (
        "How many rooms does the hotel have?",
        "The hotel has 42 rooms. The inn has 9 rooms. The hotel has 3 lifts. The castle has 120 "
        "rooms.",
    ),
    ("How was the trial designed?", TRIAL),
    (
        "On which day is the museum closed?",
        "The museum is closed on Tuesday. Nobody can visit the museum on Tuesday. The pool is "
        "closed on Friday. The museum is free on Sunday.",
    ),
]
QUESTIONS = DEVELOPMENT + HELD_OUT


def sentences(text: str) -> list[str]:
    return [" ".join(part.split()) + "." for part in text.split(".")[:-1]]


def sources(index: int) -> list[str]:
    rng = np.random.default_rng(index)
    related = sentences(QUESTIONS[index][1])
    if len(related) == SOURCES:
        return related
    unrelated = rng.choice(sentences(UNRELATED), SOURCES - len(related), replace=False)
    return rng.permutation([*related, *unrelated]).tolist()


@functools.cache
def load(name: str):
    import torch
    from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

    loader = AutoModelForSeq2SeqLM if name == "flan-t5" else AutoModelForCausalLM
    model = loader.from_pretrained(MODELS[name], dtype=torch.float32).eval()
    return model, AutoTokenizer.from_pretrained(MODELS[name])


def game(name: str, index: int) -> Function:
    """The log-odds of the answer that the model generates, with the absent sources deleted."""
    question, passages = QUESTIONS[index][0], sources(index)

    @functools.cache
    def made() -> hs.Game:
        model, tokenizer = load(name)
        with warnings.catch_warnings(action="ignore"):  # of an answer that is cut short
            return hs.answer(model, question, passages, tokenizer=tokenizer, max_new_tokens=16)

    return remembered(lambda masks: made()(masks), " ".join([MODELS[name], question, *passages]))
