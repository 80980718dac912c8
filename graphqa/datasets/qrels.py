"""Retrieval sets, whose queries, judgments and passages are separate files: BEIR's and TREC's."""

import html
import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from math import isfinite
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, AliasPath, Field

from graphqa.datasets.fields import ANSWER_NAMES, Answers, as_text
from graphqa.datasets.format import ID_FIELDS
from graphqa.datasets.plain import QUESTION_FIELDS, Plain
from graphqa.datasets.records import (
    Record,
    column_name,
    holds_records,
    opening_of,
    read_lines,
    read_records,
    table_rows,
    under_header,
    unnested,
)
from graphqa.errors import GraphQAError
from graphqa.registry import register_format
from graphqa.text.tables import Row

logger = logging.getLogger(__name__)

_QUERIES, _QRELS = {"queries", "topics", "topic"}, {"qrels", "qrel"}
_SUFFIXES = {"gz", "json", "jsonl", "parquet", "tsv", "csv", "txt", "xml", "trec"}
_TOPIC = re.compile(r"<top(?:ic)?(?=[\s>])", re.IGNORECASE)
_NUMBER = re.compile(r"""\A[^>]*number\s*=\s*["']([^"']+)|<num>\s*(?:number:)?\s*([^<\s]+)""", re.I)
_TITLE = re.compile(r"<(?:title|query)>\s*(?:topic:)?([^<]*)", re.IGNORECASE)
_QUERY_ID = re.compile(r"(q|query|question|topic)_?(id|no|number)?|_?id")
_ROLES = {
    "query": _QUERY_ID,
    "passage": re.compile(r"(corpus|doc|document|passage|p|d)_?(id|no)?"),
    "grade": re.compile(r"score|rel|relevance|relevancy|grade|label|judge?ment"),
}
_TOP_ROWS = 10


@register_format("trec")
@register_format("beir")
class Query(Plain):
    """A query that is called `text`. A record with a title is a passage, given by mistake."""

    priority = -12

    question: str = Field(validation_alias=AliasChoices(*QUESTION_FIELDS, "text"))
    answers: Answers = Field(
        default=(), validation_alias=AliasChoices(*ANSWER_NAMES, AliasPath("metadata", "answer"))
    )

    @classmethod
    def fits(cls, record: dict[str, Any]) -> bool:
        is_other = record.get("title") or record.keys() & QUESTION_FIELDS
        return "text" in record and not is_other and bool(record.keys() & ID_FIELDS)


def is_retrieval_set(path: Path, encoding: str | None, named: bool) -> bool:
    """Whether it is a folder with queries, or queries that are no JSON or have qrels nearby."""
    if path.is_dir():
        return bool(_named(path, _QUERIES))
    if path.suffix.lower() == ".xlsx":
        return False
    if not _is_json(path, encoding):
        return named or bool(_words(path) & _QUERIES or _TOPIC.search(opening_of(path, encoding)))
    return bool(_words(path) & _QUERIES and _qrels_in(path.parent))


def read_retrieval_set(path: Path, split: str | None, encoding: str | None) -> list[Record]:
    """The queries, each with its `relevant_passages`.

    A folder or a split stands for its judged queries, and a file of queries for all of its own.
    """
    queries, qrels = _choose_files(path, split)
    records = list(_queries(queries, encoding))
    if qrels is None:
        return records
    grades = _read_qrels(qrels, encoding)
    passages = _passages(queries.parent, {id for ids in grades.values() for id in ids}, encoding)
    kept, unseen, ungraded = [], set(grades), 0
    for record in records:
        unseen.discard(record.id)
        if relevant := grades.get(record.id):
            gold = [passages.get(p, {}) | {"id": p, "grade": g} for p, g in relevant.items()]
            kept.append(
                Record(record.place, record.value | {"relevant_passages": gold}, record.problem)
            )
        elif record.problem or not (path.is_dir() or split):
            kept.append(record)
        ungraded += not relevant
    if ungraded:
        fate = "are left out" if path.is_dir() or split else "get no ranking scores"
        logger.info(
            "%s: %d queries have no relevant passage in %s, and %s.", queries, ungraded, qrels, fate
        )
    if unseen:
        logger.warning(
            "%s: %d judged queries are not in %s, such as '%.60s'.",
            *(qrels, len(unseen), queries, min(unseen)),
        )
    return kept


def _words(path: Path) -> set[str]:
    return set(re.findall(r"[^\W_]+", path.name.lower())) - _SUFFIXES


def _named(folder: Path, words: set[str]) -> list[Path]:
    return [p for p in _files(folder) if _words(p) & words]


def _files(folder: Path) -> list[Path]:
    return sorted(p for p in folder.glob("[!.]*") if p.is_file())


def _qrels_in(folder: Path) -> list[Path]:
    inner = [p for p in sorted(folder.iterdir()) if p.name.lower() in _QRELS and p.is_dir()]
    return _named(folder, _QRELS) + [file for p in inner for file in _files(p)]


def _choose_files(path: Path, split: str | None) -> tuple[Path, Path | None]:
    """Files go together by the rest of their names, as topics.dl19.txt and qrels.dl19.txt do."""

    def part(file: Path) -> set[str]:
        return _words(file) - _QUERIES - _QRELS

    def of_split(files: list[Path]) -> list[Path]:
        exact = [file for file in files if part(file) == wanted]
        return exact or [file for file in files if wanted <= part(file)]

    folder = path if path.is_dir() else path.parent
    queries, qrels = _named(folder, _QUERIES) if path.is_dir() else [path], _qrels_in(folder)
    wanted = _words(Path(split or ""))
    if not split and path.is_file():
        is_alone = _named(folder, _QUERIES) in ([], [path])
        judged = [file for file in qrels if part(file) == part(path)] or [
            file for file in qrels if is_alone and not (part(file) and part(path))
        ]
        if qrels and len(judged) != 1:
            logger.info("%s is read without qrels. Choose those with --split.", path)
        return path, judged[0] if len(judged) == 1 else None
    judged = of_split(qrels) if split else qrels
    asked = of_split(queries) or [file for file in queries if not part(file) or path.is_file()]
    if len(asked) != 1 or (len(judged) != 1 and qrels):
        names = ", ".join(str(file.relative_to(folder)) for file in queries + qrels)
        raise GraphQAError(
            f"{folder} holds {names:.300}. Choose one file of queries and one of qrels with "
            "--split, which is a part of their names, such as test."
        )
    if not qrels:
        logger.warning("%s has no qrels, so all its queries are read, with no gold.", folder)
    return asked[0], judged[0] if judged else None


def _is_json(path: Path, encoding: str | None) -> bool:
    return bool({".json", ".jsonl"} & {*path.suffixes}) or holds_records(path, encoding)


def _queries(path: Path, encoding: str | None) -> Iterator[Record]:
    if _is_json(path, encoding):
        yield from unnested(read_records(path, encoding))
    elif _TOPIC.search(opening_of(path, encoding)):
        topics = _TOPIC.split("".join(read_lines(path, encoding)))[1:]
        for position, topic in enumerate(topics, 1):
            number, title = _NUMBER.search(topic), _TITLE.search(topic)
            if number and title:
                # The first topics are numbered 051, and judged as 51.
                id = re.sub(r"^0+(?=\d+$)", "", number[1] or number[2])
                text = " ".join(html.unescape(title[1]).split())
                yield Record(f"topic {position}", {"_id": id, "text": text})
            else:
                yield Record(f"topic {position}", problem="it lacks a number, or a title or query")
    else:
        yield from _query_table(path, encoding)


def _query_table(path: Path, encoding: str | None) -> Iterator[Record]:
    """An id and a query a row, or any columns under a header that names those two."""
    rows = list(table_rows(path, encoding))
    for at, (_, cells) in enumerate(rows[:_TOP_ROWS]):
        names = list(map(column_name, cells))
        text = next((name for name in (*QUESTION_FIELDS, "text", "title") if name in names), "")
        if id := next((n for n in names if text and n != text and _QUERY_ID.fullmatch(n)), ""):
            names = [{id: "_id", text: "text"}.get(name, name) for name in names]
            return under_header(names, rows[at + 1 :], cells, optional=len(names))
    cause = "it is not an id and a query. Give those two columns, or a header that names them"
    return (  # an id with spaces is more likely a question, before its answer
        Record(r.place, problem=cause) if r.problem or not r.id or " " in r.id else r
        for r in under_header(["_id", "text"], rows)
    )


def _read_qrels(path: Path, encoding: str | None) -> dict[str, dict[str, float]]:
    """For each judged query, its relevant passages with their highest grades."""
    grades: dict[str, dict[str, float]] = defaultdict(dict)
    for record in _judgments(path, encoding):
        try:
            query, passage, grade = (record.checked()[role] for role in _ROLES)
            if not (query and passage and isfinite(grade := float(grade))):
                raise ValueError
        except (KeyError, ValueError):
            raise GraphQAError(
                f"{path}, {record.place}: it is not a query's id, a passage's id and a grade."
            ) from None
        if grade > grades[query].get(passage, 0):
            grades[query][passage] = grade
    if not grades:
        raise GraphQAError(f"{path} holds no judgment.")
    return grades


def _role(name: str) -> str:
    return next((role for role, names in _ROLES.items() if names.fullmatch(column_name(name))), "")


def _judgments(path: Path, encoding: str | None) -> Iterator[Record]:
    if _is_json(path, encoding):
        for record in read_records(path, encoding):
            yield Record(
                record.place, {_role(k): str(as_text(v)) for k, v in record.fields.items()}
            )
        return
    # TREC parts its four columns by spaces, and its ids may have commas.
    is_spaced = re.search(r"^\S+ +(Q?0|[\d.]+) +\S+ +-?\d+ *$", opening_of(path, encoding), re.M)
    rows = [
        Row(line, cells if len(cells) > 2 else " ".join(cells).split())
        for line, cells in table_rows(path, encoding, "\t" if is_spaced else "")
    ]
    for at, (_, cells) in enumerate(rows[:_TOP_ROWS]):
        if _ROLES.keys() <= set(roles := list(map(_role, cells))):
            yield from under_header(roles, rows[at + 1 :], cells)
            return
    has_iteration = bool(rows) and sum(map(bool, rows[0].cells)) == 4
    yield from under_header(["query", *[""] * has_iteration, "passage", "grade"], rows)


def _passages(folder: Path, ids: set[str], encoding: str | None) -> dict[str, dict[str, Any]]:
    """The title and text of each, if the collection is in the folder."""
    files = [p for p in _files(folder) if _words(p) == {"corpus"} and _is_json(p, encoding)]
    passages = {}
    for record in read_records(files[0], encoding) if files else ():
        if record.problem:
            raise GraphQAError(f"{files[0]}, {record.place}: {record.problem}.")
        if (id := record.id) in ids:
            passages[id] = record.fields
    if files and (absent := ids - passages.keys()):
        logger.warning(
            "%d of %d relevant passages are not in %s, such as '%.60s'.",
            *(len(absent), len(ids), files[0], min(absent)),
        )
    return passages
