"""Generated notes with questions, for fitting confidence: users' files are not Wikipedia.

They are few and short, often untitled, and asked about in one hop as often as in two.
"""

import random
from collections.abc import Iterator

from graphqa import Document

_FIRST = ["Anna", "Tomas", "Leila", "Kofi", "Marta", "Hugo", "Yuki", "Omar", "Greta", "Ravi", "Sam"]
_LAST = ["Berg", "Okoye", "Lindt", "Varga", "Moss", "Idris", "Keane", "Sato", "Duval", "Novak"]
_THINGS = ["Atlas", "Birch", "Comet", "Delta", "Ember", "Fjord", "Granite", "Harbor", "Juniper"]
_KINDS = ["project", "server", "report", "workshop"]
_PLACES = ["Oslo", "Quito", "Accra", "Perth", "Dunmore", "Kyoto", "Halden", "Porto", "Ashby"]
_YEARS = [str(year) for year in range(1990, 2025)]
_NUMBERS = [str(number) for number in range(12, 900, 7)]

# A fact: ways to state it, ways to ask for it, and its values.
_OF_PEOPLE = [
    (["{} lives in {}.", "{} has a flat in {}."], ["Where does {} live?"], _PLACES),
    (["{} was born in {}.", "{} comes from {}."], ["Where is {} from?"], _PLACES),
    (["{} joined us in {}.", "{} was hired in {}."], ["When did {} join?"], _YEARS),
    (["{} sits in room {}."], ["What is the room number of {}?", "Which room is {} in?"], _NUMBERS),
    (["{} plays the {}."], ["Which instrument does {} play?"], ["cello", "flute", "piano"]),
    (["{} studied {}.", "{} has a degree in {}."], ["What did {} study?"], ["law", "biology"]),
]
_OF_THINGS = [
    (["{} costs {} euros.", "{} has a budget of {} euros."], ["How much does {} cost?"], _NUMBERS),
    (["{} began in {}.", "{} was launched in {}."], ["When did {} begin?"], _YEARS),
    (["{} is hosted in {}.", "{} is based in {}."], ["Where is {} hosted?"], _PLACES),
]
_ROLES = [("{} is led by {}.", "the leader of {}"), ("{} was set up by {}.", "the founder of {}")]
_UNSTATED = ["What is the phone number of {}?", "How old is {}?", "Who is {} married to?"]
_TROUBLES = [*[""] * 5, "other name", "half a name", "other fact", *["missing hop"] * 2]


def note_questions(count: int, seed: int = 0) -> Iterator[tuple[list[Document], str, str | None]]:
    """Notes, a question, and its answer if they hold one."""
    generator = random.Random(seed)
    for _ in range(count):
        yield _case(generator)


def _case(generator: random.Random) -> tuple[list[Document], str, str | None]:
    choose, sample = generator.choice, generator.sample
    count, titled = choose([1, 2, 2, 3]), generator.random() < 0.5
    firsts, lasts = sample(_FIRST, count + 1), sample(_LAST, count + 1)
    *people, stranger = map(" ".join, zip(firsts, lasts, strict=True))
    kind = choose(_KINDS)
    *things, other_thing = (f"the {name} {kind}" for name in sample(_THINGS, count + 1))
    (leads, leader), with_things = choose(_ROLES), generator.random() < 0.5

    def note(name: str, pronoun: str, facts: list, more: str = "") -> tuple[Document, list[str]]:
        values = [choose(fact[2]) for fact in facts]
        subjects = [choose([name, pronoun]) if titled else name, pronoun]
        said = [choose(f[0]).format(*own) for f, *own in zip(facts, subjects, values, strict=False)]
        text = " ".join(own[0].upper() + own[1:] for own in [*said, more] if own)
        return Document(title=name.removeprefix("the ") if titled else "", text=text), values

    facts = sample(_OF_PEOPLE, choose([1, 2]))
    notes, values = zip(*(note(name, choose(["he", "she"]), facts) for name in people), strict=True)
    trouble = choose(_TROUBLES)
    with_things = with_things or trouble == "missing hop"
    subject, others, pool = people[0], [stranger, firsts[-1]], _OF_PEOPLE
    halves = [f"{firsts[0]} {lasts[-1]}", f"{firsts[-1]} {lasts[0]}"]
    halves += [f"{firsts[0]} {lasts[1]}"] * 2  # with several people, both halves are in the notes
    if with_things:
        own_facts = sample(_OF_THINGS, 1)
        led = zip(things, people, strict=True)
        made = [note(thing, "it", own_facts, leads.format("it", name)) for thing, name in led]
        notes += tuple(document for document, _ in made)
        if generator.random() < 0.4 and trouble != "missing hop":
            subject, facts, values, pool = things[0], own_facts, (made[0][1],), _OF_THINGS
            others = halves = [other_thing]
        else:
            subject = leader.format(things[0])
            others = halves = [leader.format(other_thing)]
    elif generator.random() < 0.3:
        subject = firsts[0]

    position = generator.randrange(len(facts))
    asked = choose(facts[position][1])
    if trouble == "other fact":
        stated = [fact[2] for fact in facts]  # a question of the same kind may be answered as well
        asked = choose([*_UNSTATED, *(choose(f[1]) for f in pool if f[2] not in stated)])
    elif trouble == "missing hop":
        notes = notes[1:]
    elif trouble:
        subject = choose(others if trouble == "other name" else halves)
    question = asked.format(subject)
    if generator.random() < 0.3:
        question = question.lower()
    return sample(notes, len(notes)), question, None if trouble else values[0][position]
