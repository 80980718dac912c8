"""Finds what a question asks that its best reading does not do."""

import re
from collections.abc import Callable, Set
from typing import NamedTuple

import numpy as np

from graphqa.knowledge.lexicon import (
    FAINT,
    FUNCTION_WORDS,
    GLOSSES,
    OTHER,
    Lexicon,
    roots,
    words_of,
)
from graphqa.models.kgqa.search import Search
from graphqa.models.kgqa.wording import NAMED, SUPERLATIVE, Wording, calls
from graphqa.text.tokens import stop_words

# The least cosines of words about the same things, and of synonyms.
_RELATED, _SYNONYM = 0.3, 0.6
_NAMES_READ = 50
# A reading would answer these wrongly, and with the very opposite for a negation.
_BEYOND_READINGS = {
    "a negation": re.compile(r"\b(not|never|no|except|without|neither)\b|n t\b"),
    "yes or no": re.compile(r"^(is|are|was|were|do|does|did|has|have) (?!you )"),
    "a comparison": re.compile(
        r"\bthan\b|\b(over|under|above|below|after|before|since|least|most) \d"
    ),
}


class Verdict(NamedTuple):
    objection: str = ""
    aside: tuple[str, ...] = ()  # the words that an answer passes over


def judge(
    question: str,
    search: Search,
    reading: np.ndarray,
    lexicon: Lexicon,
    known: Set[str] | None,
    make_wording: Callable[[], Wording],
) -> Verdict:
    """
    Args:
        reading: An array of one.
        known: The words whose meaning training has taught: none without a run, or None for all.
    """
    is_trained, words = known is None or bool(known), words_of(question)
    said = words.copy()  # with its numbers, even those that are entities
    for topic, is_used in zip(search.topics, reading["used"][0], strict=True):
        if is_used or (is_trained and topic.is_name):  # `Never Let Me Go` negates nothing
            start, end = (len(words_of(question[:at])) for at in topic.span)
            words[start:end] = [OTHER] * (end - start)
            if not "".join(said[start:end]).isdigit():
                said[start:end] = words[start:end]
    text = " ".join(said)
    for kind, pattern in _BEYOND_READINGS.items():
        if pattern.search(text):
            return Verdict(f"Answers are found along relations, which cannot express {kind}.")
    must_fit = not is_trained or re.search("^how|how (many|much)", text)
    if must_fit and make_wording().is_other_kind(reading)[0]:
        return Verdict("No path leads to the kind of answer that the question asks for.")

    content = {p: w for p, w in enumerate(words) if w != OTHER and w not in FUNCTION_WORDS}
    unknown = [p for p, w in content.items() if w.isdigit() or not _is_known(w, known, lexicon)]
    if not unknown and (known is None or not any(map(SUPERLATIVE.fullmatch, words))):
        return Verdict()
    wording = make_wording()
    covered = wording.claims(reading).covered[0]
    if known is not None and wording.unselected(reading, covered[None])[0]:
        return Verdict("The question asks for a superlative, and no selection fits it.")
    left = [place for place in unknown if covered[place] < 1]
    if needed := [p for p in left if not _can_pass_over(p, covered, wording, search, reading)]:
        listed = ", ".join(dict.fromkeys(words[place] for place in needed))
        return Verdict(f"Nothing on the way to an answer stands for: {listed}.")
    aside = dict.fromkeys(words[place] for place in left if covered[place] < NAMED)
    return Verdict(aside=tuple(word for word in aside if word not in stop_words()))


def _is_known(word: str, known: Set[str] | None, lexicon: Lexicon) -> bool:
    if known is None or word in known:
        return True
    if not known or word in stop_words():
        return False
    (vector, _), (taught, _) = lexicon.look_up([[word], [*known]])
    return bool((taught @ vector[0]).max() >= _SYNONYM)


def _can_pass_over(
    place: int, covered: np.ndarray, wording: Wording, search: Search, reading: np.ndarray
) -> bool:
    """`run` in `which rivers run through` may be, and `salary` in `the salary of` may not."""
    words, lexicon = wording.words, wording.lexicon
    word, before, after = words[place], words[max(place - 1, 0)], min(place + 1, len(words) - 1)
    if word in GLOSSES:
        return bool(covered[place] > 0.1)
    if word.isdigit() or word in stop_words():
        return place == wording.how
    if calls(covered[place]) < wording.wanted[place] - 0.6:
        return False
    if covered[place] >= NAMED:
        return True
    # An attribute that is asked for, or an adjective of a class, would change the answer.
    if place == wording.how or before == "s" or words[after] == "of" or wording.class_bits[after]:
        return False
    is_answers_kind = before in ("which", "what")
    if is_answers_kind and covered[after] > FAINT:  # `which person wrote`
        return True
    if words[after] in FUNCTION_WORDS and wording.how not in (None, place - 1):
        return True  # `how many people live in`
    # A verb is the step's if they share a preposition, as `run through` and `flows_through` do.
    types = reading["types"][reading["types"] >= 0]
    shared = {part for type in types for part in lexicon.names[type // 2]} & FUNCTION_WORDS
    if wording.answer_class and shared & {words[after], words[0]}:
        return True
    if not is_answers_kind and before not in ("the", "a", "an", "same"):
        return bool((lexicon.vectors[types] @ wording.vectors[place]).max() >= _RELATED)
    # What is left is a noun, such as `films`, which must be the graph's kind of thing.
    stages = [search.states[state] for state in reading["states"][0][reading["used"][0]].flat]
    nodes = np.any(stages, 0, keepdims=True)
    [nearby] = lexicon.graph.steps.types_from(search.entities, nodes, len(lexicon.vectors))
    if (lexicon.vectors[nearby] @ wording.vectors[place]).max() >= _RELATED:
        return True
    names = words_of(" ".join(lexicon.graph.names(search.entities[nodes[0]][:_NAMES_READ])))
    return is_answers_kind and any(not roots(word).isdisjoint(roots(name)) for name in names)
