"""From a file of anyone's predictions to one `Prediction` for each example."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from graphqa.datasets.fields import Answers, as_text, labelled, labels_of
from graphqa.datasets.format import ID_FIELDS, lower_keys
from graphqa.datasets.hotpotqa import Facts, Triples
from graphqa.datasets.prediction_files import ANSWERS, PREDICTED, WRITTEN, Row, read_rows
from graphqa.errors import GraphQAError, first_problem
from graphqa.example import Document, Example, Prediction, canonical
from graphqa.storage.files import StrPath

logger = logging.getLogger(__name__)

_MAX_FIELDS = 200
_ID_LIKE = re.compile(r"(.*_)?(uu|gu|u)?id|(question|query|example|sample|item)id|key")
_POSITIONS = ("index", "idx", "row", "number", "no", "n", "#", "", "unnamed:_0")
_GOLD = re.compile(r"gold|truth|true|reference|expected|correct|target|question|query")


class _Answer(BaseModel):
    answer: Answers = ()


class _Support(BaseModel):
    """What an answer rests on, in graphqa's own fields and in the leaderboards'."""

    evidence: tuple[int, ...] | Triples | None = None
    sentences: tuple[tuple[int, int], ...] | None = None
    triples: Triples | None = None
    sp: Facts | None = None
    predicted_support_idxs: tuple[int, ...] | None = None


def read_predictions(
    path: Path, examples: Sequence[Example], gold: StrPath, encoding: str | None = None
) -> tuple[list[Prediction], list[Example]]:
    """The predictions in the examples' order, and those examples.

    Unanswerable examples are left out if the file leaves them out. A title that a prediction
    cites and its example lacks is added to that as an empty document, so that it has a position.
    """
    answerable = [example for example in examples if example.answerable]
    ids = {example.id for example in examples}
    rows = list(read_rows(path, ids, (len(examples), len(answerable)), encoding))
    if len(rows) == len(answerable):
        examples = answerable
    rows = _in_order(path, rows, examples, gold)
    name = _answer_field(path, rows, examples)
    answers, are_sets = _answer_sets(path, rows, name, examples)
    tops = _as_candidates(path, [names[0] if names else "" for names in answers], examples)
    predictions, extended, unread = [], [], []
    for row, names, top, example in zip(rows, answers, tops, examples, strict=True):
        prediction = Prediction(example.id, top, answers=names if are_sets else None)
        try:
            prediction, example = _with_support(prediction, example, row)
        except ValidationError as error:
            unread.append(f"{row.place}: {first_problem(error)}")
        predictions.append(prediction)
        extended.append(example)
    if unread:
        logger.warning(
            "%s: what %d answers rest on is unreadable, and earns nothing (%s).",
            *(path, len(unread), unread[0]),
        )
    if not any(prediction.triples for prediction in predictions):  # 2Wiki's file demands the field
        predictions = [replace(prediction, triples=None) for prediction in predictions]
    return predictions, extended


def _in_order(path: Path, rows: list[Row], examples: Sequence[Example], gold: StrPath) -> list[Row]:
    """By id, else by question, else by a column that numbers the rows, else as they stand."""
    ids = [example.id for example in examples]
    if name := _id_field(rows, set(ids)):
        return _matched(path, rows, name, ids, examples, gold)
    if len(rows) != len(examples):
        raise GraphQAError(
            f"{path} has {len(rows):,} predictions, and {gold} has {len(examples):,} examples. "
            "Give one for each, and check --split."
        )
    questions = [example.question.strip() for example in examples]
    known = set(questions)
    asked = zip(_column(rows, "question"), questions, strict=True)
    if any(found != wanted and found in known for found, wanted in asked):
        return _matched(path, rows, "question", questions, examples, gold)
    for name in _POSITIONS:
        numbers = _column(rows, name)
        if set(numbers) in ({str(first + n) for n in range(len(rows))} for first in (0, 1)):
            return sorted(rows, key=lambda row: int(_cell(row, name)))
    return rows


def _cell(row: Row, name: str) -> str:
    value = row.fields.get(name)
    return "" if value is None else str(as_text(value)).strip()


def _column(rows: Sequence[Row], name: str) -> list[str]:
    return [_cell(row, name) for row in rows]


def _names(rows: Sequence[Row]) -> list[str]:
    """The commonest fields. Each costs a pass, and a file may have a new one in every row."""
    return [*dict(Counter(name for row in rows for name in row.fields).most_common(_MAX_FIELDS))]


def _id_field(rows: Sequence[Row], ids: set[str]) -> str | None:
    """Of the fields that are named as ids or that hold them, the one that holds the most."""
    found, are_distinctive = {}, not all(id.isdigit() for id in ids)
    for name in _names(rows):
        values = set(_column(rows, name)) - {""}
        is_named = name in ID_FIELDS or (_ID_LIKE.fullmatch(name) and 1 < len(values) == len(rows))
        if (values and is_named) or (are_distinctive and name not in ANSWERS and values >= ids):
            found[name] = len(values & ids), name in ID_FIELDS
    return max(found, key=found.__getitem__, default=None)


def _matched(
    path: Path,
    rows: list[Row],
    name: str,
    wanted: list[str],
    examples: Sequence[Example],
    gold: StrPath,
) -> list[Row]:
    """Examples that share a key take its rows in turn; copies of one example may share a row."""
    rows_of, examples_of = defaultdict(list), defaultdict(list)
    for row in rows:
        if not _cell(row, name):
            raise GraphQAError(f"{path}, {row.place}: it has no '{name}', and other rows do.")
        rows_of[_cell(row, name)].append(row)
    for key, example in zip(wanted, examples, strict=True):
        examples_of[key.strip()].append(example)
    for key, (first, *others) in examples_of.items():
        if len(rows_of.get(key, ())) == 1 and all(other == first for other in others):
            rows_of[key] *= 1 + len(others)
    surplus = {key: len(rows_of.get(key, ())) - len(group) for key, group in examples_of.items()}
    missing = [key for key, count in surplus.items() if count < 0]
    unknown = [key for key in rows_of if key not in examples_of]
    repeated = [key for key, count in surplus.items() if count > 0]
    if missing or unknown or repeated:
        places = [f" One that is unknown is at {rows_of[key][0].place}." for key in unknown[:1]]
        raise GraphQAError(
            f"{path} has {len(rows):,} predictions for the {len(wanted):,} examples of {gold}. "
            f"By '{name}', {len(missing):,} ids are missing, {len(unknown):,} unknown and "
            f"{len(repeated):,} repeated. The first is '{(missing + unknown + repeated)[0]:.80}'."
            + "".join(places)
        )
    turns = {key: iter(group) for key, group in rows_of.items()}
    return [next(turns[key.strip()]) for key in wanted]


def _answer_field(path: Path, rows: list[Row], examples: Sequence[Example]) -> str:
    """The field that holds the prediction. A gold answer beside it is never taken."""
    names = _names(rows)
    predicted = list(filter(PREDICTED.fullmatch, names))
    plain = [name for name in ANSWERS if name in names][:1]
    written = list(filter(WRITTEN.fullmatch, names))
    found = predicted or plain or written
    if not found:
        raise GraphQAError(
            f"{path}, {rows[0].place}: none of its fields ({', '.join(names):.100}) is an answer. "
            "Call that 'predicted_answer'."
        )
    answers = _values(path, rows, found[0])
    rivals = [name for name in found[1:] if _values(path, rows, name) != answers]
    if found is plain and all(map(_is_gold, answers, examples)):
        rivals = [name for name in written if _column(rows, name) != _column(rows, found[0])]
        _warn_of_other_texts(path, rows, found[0], examples)
    if rivals:
        raise GraphQAError(
            f"{path} has both '{found[0]}' and '{rivals[0]}', and either may be the prediction. "
            "Keep one, or call it alone 'predicted_answer'."
        )
    if predicted and plain:
        logger.info("%s: '%s' is scored, and '%s' is not.", path, found[0], plain[0])
    return found[0]


def _answer_sets(
    path: Path, rows: list[Row], name: str, examples: Sequence[Example]
) -> tuple[list[tuple[str, ...]], bool]:
    """Each row's answers, best first, and whether the file gives whole sets of entities."""
    takes_sets = all(e.format in ("metaqa", "plain") and not e.candidates for e in examples)
    is_graphqas = takes_sets and name == "answer" and all(map(_lists_its_answer_first, rows))
    answers = _values(path, rows, "answers" if is_graphqas else name)
    if all(example.format == "metaqa" for example in examples):
        answers = [tuple(filter(None, "|".join(names).split("|"))) for names in answers]
    several = [row for row, names in zip(rows, answers, strict=True) if len(names) > 1]
    if several and not takes_sets:
        raise GraphQAError(f"{path}, {several[0].place}: it has several answers. Give one.")
    return answers, is_graphqas or bool(several)


def _lists_its_answer_first(row: Row) -> bool:
    """As graphqa writes a set. Any other `answers` beside an `answer` are the gold ones."""
    listed, top = row.fields.get("answers"), row.fields["answer"]
    return isinstance(listed, list) and listed[:1] == ([top] if top else [])


def _values(path: Path, rows: list[Row], name: str) -> list[tuple[str, ...]]:
    values = []
    for row in rows:
        if name not in row.fields:
            raise GraphQAError(f"{path}, {row.place}: it has no '{name}', and other rows do.")
        try:
            values.append(_Answer.model_validate(lower_keys({"answer": row.fields[name]})).answer)
        except ValidationError as error:
            raise GraphQAError(
                f"{path}, {row.place}: '{name}' is {row.fields[name]!r:.60}, and should be text."
            ) from error
    return values


def _is_gold(answers: tuple[str, ...], example: Example) -> bool:
    labels = zip(example.candidate_labels, example.candidates, strict=False)
    gold = {*example.answers, *(label for label, text in labels if text in example.answers)}
    return bool(answers) and answers[0] in gold


def _warn_of_other_texts(
    path: Path, rows: list[Row], scored: str, examples: Sequence[Example]
) -> None:
    known = {scored, "type", _id_field(rows, {example.id for example in examples})}
    others = [
        name
        for name, value in rows[0].fields.items()
        if isinstance(value, str) and name not in known and not _GOLD.search(name)
    ]
    if others:
        logger.warning(
            "%s: '%s' is the gold answer in every row. If the prediction is '%s', call that "
            "'predicted_answer'.",
            *(path, scored, "' or '".join(others[:5])),
        )


def _as_candidates(path: Path, answers: list[str], examples: Sequence[Example]) -> list[str]:
    """Labels or positions become their candidates, if the file as a whole is written in them."""
    choices = {n: e for n, e in enumerate(examples) if e.candidates and answers[n]}
    strays = [n for n, e in choices.items() if canonical(answers[n]) not in e.choices]
    for find in (_by_label, _by_position) if strays else ():
        positions = {n: find(answers[n], example) for n, example in choices.items()}
        if None not in positions.values():
            return [
                answer if (at := positions.get(n)) is None else choices[n].candidates[at]
                for n, answer in enumerate(answers)
            ]
    if strays:
        logger.warning(
            "%s: %d answers are none of their question's candidates, the first being '%.60s'.",
            *(path, len(strays), answers[strays[0]]),
        )
    return answers


def _by_label(answer: str, example: Example) -> int | None:
    letters = labels_of([("", text) for text in example.candidates])
    position = labelled(answer, example.candidate_labels)
    return labelled(answer, letters) if position is None else position


def _by_position(answer: str, example: Example) -> int | None:
    return labelled(answer, [str(n) for n in range(len(example.candidates))])


def _with_support(prediction: Prediction, example: Example, row: Row) -> tuple[Prediction, Example]:
    if not (example.format == "musique" or example.supporting_facts or example.unplaced_facts):
        return prediction, example
    support = _Support.model_validate(lower_keys(row.fields))
    fields: dict[str, Any] = {"sentences": support.sentences, "triples": support.triples}
    if support.evidence is not None:
        are_triples = any(isinstance(item, tuple) for item in support.evidence)
        fields["triples" if are_triples else "evidence"] = support.evidence
    if (cited := support.predicted_support_idxs) is not None:
        numbers = enumerate([*cited, *example.document_numbers], -len(cited))
        places = {number: n for n, number in numbers}
        fields["evidence"] = tuple(places[number] for number in cited)  # below 0 if it is unknown
    if support.sp is not None:
        titles = [document.title for document in example.documents]
        others = [title for title in dict(support.sp) if title not in titles]
        documents = (*example.documents, *(Document(title=title, text="") for title in others))
        example = example.model_copy(update={"documents": documents})
        positions = {title: n for n, title in enumerate(titles + others)}
        fields["sentences"] = tuple((positions[title], sentence) for title, sentence in support.sp)
    return replace(prediction, **fields), example
