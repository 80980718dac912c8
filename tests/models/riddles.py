"""A generated task whose answer only the commonsense graph knows.

The text lists made-up things. The graph says that the question's tool is used for one of them,
which causes the answer; a decoy chain differs only in a relation. No word of the test set's
chains occurs in training.
"""

import itertools
import json
import random

from graphqa import index_conceptnet

THINGS = 8


def write_riddles(folder, sizes):
    """Writes a data file for each part, and the index `folder / "index"`."""
    generator, triples = random.Random(0), []
    syllables = [consonant + vowel for consonant in "bdgklmnprtvz" for vowel in "aiou"]
    words = ["".join(parts) + "x" for parts in itertools.product(syllables, repeat=3)]
    generator.shuffle(words)
    folder.mkdir(parents=True, exist_ok=True)
    for part, size in sizes.items():
        with (folder / f"{part}.jsonl").open("w") as file:
            for _ in range(size):
                tool, *things = (words.pop() for _ in range(THINGS + 1))
                use, effect, decoy, its_effect = generator.sample(things, 4)
                triples += [("UsedFor", tool, use), ("Causes", use, effect)]
                triples += [("AtLocation", tool, decoy), ("Causes", decoy, its_effect)]
                record = {
                    "question": f"What comes of using a {tool}?",
                    "documents": [f"The old book speaks of {', '.join(things)} and more."],
                    "answers": [effect],
                }
                print(json.dumps(record), file=file)
    (folder / "triples.tsv").write_text("".join("\t".join(triple) + "\n" for triple in triples))
    index_conceptnet(folder / "triples.tsv", folder / "index", overwrite=True)
