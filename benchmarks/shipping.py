"""A generated graph of ships, ports and firms, with questions worded by a grammar of our own.

Unlike MetaQA's, it has many relations between the same kinds of thing, asked in both directions.
So most paths of a test question are in no training question, and have to be composed.
"""

import random
from collections import defaultdict

from benchmarks.kinship import Triple

SIZES = {"ship": 600, "person": 700, "firm": 120, "port": 90, "country": 25, "cargo": 20, "sea": 8}
# The kinds of head and tail, then phrases for the tail of a head, and for the head of a tail.
RELATIONS = {
    "captain": "ship person; the captain of {}, {}'s skipper; the vessel commanded by {}",
    "ownedBy": "ship firm; the owner of {}, the company that owns {}; the ships that {} owns",
    "builder": "ship firm; the yard that built {}, {}'s maker; the vessels built by {}",
    "home_port": "ship port; the home port of {}, {}'s base; the ships based at {}",
    "destination": "ship port; the destination of {}; the ships bound for {}, ships heading to {}",
    "flag": "ship country; the flag state of {}; the ships that fly the flag of {}",
    "carries": "ship cargo; the cargo of {}, the goods carried by {}; the ships that carry {}",
    "employer": "person firm; the employer of {}, the firm that {} works for; the staff of {}",
    "born_in": "person port; the birthplace of {}, {}'s native town; the people born in {}",
    "citizenship": "person country; the nationality of {}; the citizens of {}",
    "mentor": "person person; the mentor of {}, {}'s teacher; the pupils of {}, those taught by {}",
    "parent_company": "firm firm; the parent company of {}; the subsidiaries of {}",
    "headquarters": "firm port; the seat of {}, {}'s headquarters; the firms headquartered in {}",
    "founder": "firm person; the founder of {}; the firms founded by {}, the business {} started",
    "located_in": "port country; the country of {}; the harbours located in {}",
    "sea": "port sea; the sea by {}, the waters off {}; the ports on the coast of {}",
}
OPENINGS = ["what is {}?", "name {}", "tell me {}.", "which are {}?"]


def shipping_triples(seed: int = 0) -> list[Triple]:
    """Names are in lower case with underscores, as in extracts of Freebase."""
    generator = random.Random(seed)
    syllables = [consonant + vowel for consonant in "bdgklmnprstvz" for vowel in "aeiou"]

    def name() -> str:
        words = ("".join(generator.sample(syllables, 3)) for _ in range(generator.randint(1, 2)))
        return "_".join(words)

    names = {kind: [name() for _ in range(size)] for kind, size in SIZES.items()}
    triples = []
    for relation, description in RELATIONS.items():
        heads, tails = (names[kind] for kind in description.split(";")[0].split())
        triples += [(head, relation, generator.choice(tails)) for head in heads]
    return [triple for triple in triples if triple[0] != triple[2]]


def shipping_questions(triples: list[Triple], count: int, seed: int) -> list[dict[str, object]]:
    """Of one to three hops. None marks its entity, or has it among its answers."""
    generator = random.Random(seed)
    steps: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for head, relation, tail in triples:
        _, forwards, backwards = RELATIONS[relation].split("; ")
        steps[head][forwards].add(tail)
        steps[tail][backwards].add(head)
    entities, questions = sorted(steps), []
    while len(questions) < count:
        start = generator.choice(entities)
        phrase, ends = start.replace("_", " "), {start}
        for hop in range(generator.randint(1, 3)):
            step = generator.choice(sorted({step for end in ends for step in steps[end]}))
            ends = {onward for end in ends for onward in steps[end].get(step, ())} - {start}
            if not ends:
                break
            wordings = [own for own in step.split(", ") if not (hop and "'s" in own)]
            phrase = generator.choice(wordings).format(phrase)
        else:
            question = generator.choice(OPENINGS).format(phrase)
            questions.append({"question": question, "answers": sorted(ends)})
    return questions
