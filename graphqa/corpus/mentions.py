"""The entities of a corpus, and where its passages name them.

An entity is a sequence of stems that is some passage's title, alias, heading or link, or that is
written with capitals. Once it is known from one passage, it is looked for in all.
"""

from typing import NamedTuple

import numpy as np

from graphqa.corpus.terms import (
    ALIAS,
    ARTICLE,
    BRACKET,
    CAPITAL,
    FLAG_BITS,
    FULL_STOP,
    HEADING,
    JOINER,
    LAST_MARK,
    LINK,
    STOP,
    TEXT,
    TITLE,
)
from graphqa.runtime.compiling import compiled, inlined

# The columns of a table of mentions, and the bits of a mention's role.
ENTITY, ROLE, START, END = range(4)
TOPIC, IN_TITLE, OPENING, WHOLE, LINKED, LOWER_CASE, SECTION = (1 << bit for bit in range(7))

_LONGEST_NAME = 16
_OPENING_WORDS = 6


class Names(NamedTuple):
    """A trie as a sorted table, which can be mapped from a file.

    Attributes:
        prefixes: The hash of each name, and of each beginning of one.
        entities: For each, the number of the entity, or -1 if it is only a beginning.
        declared: For each, whether it is a title or a link, which counts in any letter case.
    """

    prefixes: np.ndarray
    entities: np.ndarray
    declared: np.ndarray


def collect_names(tokens: np.ndarray) -> Names:
    lower_case = np.unique(tokens[(tokens > LAST_MARK) & (tokens & CAPITAL == 0)] >> FLAG_BITS)
    prefixes, kinds = _collect(tokens, lower_case)
    order = np.argsort(prefixes)
    is_name = kinds[order] > 0
    entities = np.where(is_name, np.cumsum(is_name) - 1, -1).astype(np.int32)
    return Names(prefixes[order], entities, kinds[order] == 2)


@compiled
def find_mentions(
    tokens: np.ndarray, starts: np.ndarray, names: Names, any_case: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A table of mentions, nested ones too, and the row at which each text's begin."""
    prefixes, entities, declared = names
    found, count = np.empty((64, 4), np.int32), 0
    rows = np.zeros(len(starts), np.int64)
    for text in range(len(starts) - 1):
        first, last = starts[text], starts[text + 1]
        field, field_start, topic_end, field_end, covered, opening = TEXT, 0, 0, 0, 0, -1
        for start in range(first, last):
            if tokens[start] <= LAST_MARK:
                if tokens[start] >= TITLE:
                    field = tokens[start]
                    field_start, topic_end, field_end = _field(tokens, start, last)
                continue
            if count + _LONGEST_NAME > len(found):
                found = np.concatenate((found, found))
            code, words, before = 0, 0, count
            for end in range(start, field_end):
                if tokens[end] <= LAST_MARK:
                    continue
                code, words = _extended(code, tokens[end]), words + 1
                at = np.searchsorted(prefixes, code)
                if at == len(prefixes) or prefixes[at] != code:
                    break
                capitals = (tokens[start] & CAPITAL) or (words > 2 and tokens[end] & CAPITAL)
                vague = words == 1 and tokens[start] & STOP and field == TEXT
                if entities[at] < 0 or vague or not (capitals or declared[at] or any_case):
                    continue
                role = 0 if capitals or field != TEXT else LOWER_CASE
                is_field = start == field_start and end + 1 in (topic_end, field_end)
                if field == LINK:
                    role |= LINKED * is_field
                elif field != TEXT:
                    role |= IN_TITLE | is_field * (SECTION if field == HEADING else TOPIC)
                elif capitals and opening in (-1, start) and start < field_start + _OPENING_WORDS:
                    role, opening = role | OPENING, start
                found[count, ENTITY], found[count, ROLE] = entities[at], role
                found[count, START], found[count, END] = start - first, end + 1 - first
                count += 1
            if count > before and first + found[count - 1, END] > covered:
                found[count - 1, ROLE] |= WHOLE
                covered = first + found[count - 1, END]
            for shorter in range(before, count - 1):
                found[shorter, ROLE] &= ~OPENING
        rows[text + 1] = count
    return found[:count].copy(), rows


@compiled
def _collect(tokens: np.ndarray, lower_case: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each prefix, and its kind: 0 for a mere beginning, 1 for capitals, 2 for a declared name."""
    kinds = {np.int64(0): np.int8(0)}
    run, joined = -1, -1  # where the capitals began, without and with words such as `of`
    for at in range(len(tokens) + 1):
        token = tokens[at] if at < len(tokens) else TEXT
        if token in (TITLE, ALIAS, HEADING, LINK):
            start, topic_end, end = _field(tokens, at, len(tokens))
            _add(kinds, tokens, start, topic_end, 1 if token == HEADING else 2)
            _add(kinds, tokens, start, end, 1 if token == HEADING else 2)
        if token > LAST_MARK and token & CAPITAL:
            if run < 0 and not token & STOP:
                run, joined = at, at if joined < 0 else joined
            continue
        if run >= 0:
            end = at
            while tokens[end - 1] & STOP:
                end -= 1
            for start in (run, joined):
                term = tokens[start] >> FLAG_BITS
                known = min(np.searchsorted(lower_case, term), len(lower_case) - 1)
                opens = tokens[start - 1] >= FULL_STOP and tokens[start - 1] <= LAST_MARK
                # The capital of an ordinary word may only be that of its sentence.
                ordinary = opens and known >= 0 and lower_case[known] == term
                if ordinary and start + 1 < end and tokens[start + 1] & CAPITAL:
                    _add(kinds, tokens, start + 1, end, 1)
                if not ordinary or start + 1 < end:
                    _add(kinds, tokens, start, end, 1)
        run = -1
        if token <= LAST_MARK or not token & JOINER:
            joined = -1
    return np.array(list(kinds.keys())), np.array(list(kinds.values()))


@compiled
def _add(kinds: dict, tokens: np.ndarray, start: int, end: int, kind: int) -> None:
    words = [token for token in tokens[start:end] if token > LAST_MARK]
    if 0 < len(words) <= _LONGEST_NAME:
        code = 0
        for word in words:
            code = _extended(code, word)
            kinds.setdefault(code, np.int8(0))
        kinds[code] = np.int8(max(kinds[code], kind))


@inlined
def _field(tokens: np.ndarray, mark: int, limit: int) -> tuple[int, int, int]:
    """A field's first word but for an article, the end before `(a qualifier)`, and its end."""
    start, topic_end, end = -1, -1, mark + 1
    for at in range(mark + 1, limit):
        if TITLE <= tokens[at] <= LAST_MARK:
            break
        if tokens[at] > LAST_MARK:
            start, end = at if start < 0 else start, at + 1
        elif tokens[at] == BRACKET and start >= 0 and topic_end < 0:
            topic_end = end
    if start < 0:
        return end, end, end
    topic_end = end if topic_end < 0 else topic_end
    if tokens[start] & ARTICLE and start + 1 < topic_end and tokens[start + 1] > LAST_MARK:
        start += 1
    return start, topic_end, end


@inlined
def _extended(code: int, word: int) -> int:
    return code * 6364136223846793005 + (word >> FLAG_BITS)
