"""A generated graph of families, unlike MetaQA's, with questions worded by templates of our own.

Its relations repeat along a path, mean something else backwards, and lead back to the start. Some
questions name two entities, and none marks its entities.
"""

import random
from collections import defaultdict
from itertools import product

KIN = {
    "father": ["father", "dad"],
    "mother": ["mother", "mom"],
    "spouse": ["spouse", "partner in marriage"],
    "child": ["child", "kid"],
}
FACTS = {
    "place_of_birth": (["Where was {} born?", "What is the birthplace of {}?"], "Town"),
    "profession": (["What is the occupation of {}?", "What job does {} have?"], "Trade"),
    "worksFor": (["Who employs {}?", "Which firm does {} work for?"], "Firm"),
}

Triple = tuple[str, str, str]


def family_triples(families: int, seed: int = 0) -> list[Triple]:
    """Each family has three generations. More families only add to the triples of fewer."""
    generator, triples = random.Random(seed), []
    for family in range(families):
        couples, people = [(f"Al{family} Fell", f"Bea{family} Fell")], []
        for number in range(3):
            man, woman = couples[number]
            triples += [(man, "spouse", woman), (woman, "spouse", man)]
            people += [man, woman]
            for child in (f"Cy{family}{'abc'[number]}{n} Fell" for n in range(2)):
                triples += [(child, "father", man), (child, "mother", woman)]
                triples += [(man, "child", child), (woman, "child", child)]
                couples.append((child, child.replace("Cy", "Di")))
                people.append(child)
        for person, (relation, (_, kind)) in product(dict.fromkeys(people), FACTS.items()):
            triples.append((person, relation, f"{kind} {generator.randrange(12)}"))
    return triples


def family_questions(triples: list[Triple], count: int, seed: int) -> list[dict[str, object]]:
    generator = random.Random(seed)
    tails, heads = defaultdict(set), defaultdict(set)
    for head, relation, tail in triples:
        tails[head, relation].add(tail)
        heads[tail, relation].add(head)
    people = sorted({head for head, _, _ in triples})
    questions: list[dict[str, object]] = []
    while len(questions) < count:
        phrase = generator.choice(people)
        if generator.random() < 0.1:
            [town], [firm] = tails[phrase, "place_of_birth"], tails[phrase, "worksFor"]
            question = f"Who was born in {town} and works for {firm}?"
            ends = heads[town, "place_of_birth"] & heads[firm, "worksFor"]
        else:
            path = generator.choices(list(KIN), k=generator.randint(0, 2))
            ends = {phrase}
            for relation in path:
                word = generator.choice(KIN[relation])
                possessive = " of " not in phrase and generator.random() < 0.5
                phrase = f"{phrase}'s {word}" if possessive else f"the {word} of {phrase}"
            question = f"Who is {phrase}?"
            if not path or generator.random() < 0.6:
                path.append(generator.choice(list(FACTS)))
                question = generator.choice(FACTS[path[-1]][0]).format(phrase)
            for relation in path:
                ends = {tail for end in ends for tail in tails[end, relation]}
        if ends:
            questions.append({"question": question, "answers": sorted(ends)})
    return questions
