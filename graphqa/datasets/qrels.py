"""Retrieval sets, whose queries, judgments and passages are separate files: BEIR's and TREC's."""

import html
import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from math import isfinite
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, Field, model_validator

from graphqa.datasets.fields import as_text, unpacked
from graphqa.datasets.format import ID_FIELDS, lower_keys
from graphqa.datasets.plain import QUESTION_FIELDS, Plain
from graphqa.datasets.records import (
    Record,
    holds_records,
    opening_of,
    read_lines,
    read_records,
    table_rows,
)
from graphqa.errors import GraphQAError
from graphqa.registry import register_format

logger = logging.getLogger(__name__)

_QUERIES, _QRELS = {"queries", "topics", "topic"}, {"qrels", "qrel"}
_SUFFIXES = {"gz", "json", "jsonl", "parquet", "tsv", "csv", "txt", "xml", "trec"}
_TOPIC = re.compile(r"<top(?:ic)?(?=[\s>])", re.IGNORECASE)
_NUMBER = re.compile(r"""\A[^>]*number\s*=\s*["']([^"']+)|<num>\s*(?:number:)?\s*([^<\s]+)""", re.I)
_TITLE = re.compile(r"<(?:title|query)>\s*(?:topic:)?([^<]*)", re.IGNORECASE)
_QUERY_ID = re.compile(r"(q|query|question|topic)[-_ ]?(id|no|number)?|_?id")
_ROLES = {
    "query": _QUERY_ID,
    "passage": re.compile(r"(corpus|doc|document|passage|p|d)[-_ ]?(id|no)?"),
    "grade": re.compile(r"score|rel|relevance|relevancy|grade|label|judge?ment"),
}
_UNNAMED = ["_id", "text"]
_TOP_ROWS = 10


@register_format("trec")
@register_format("beir")
class Query(Plain):
    """A query that is called `text`. A record with a title is a passage, given by mistake."""

    priority = -12

    question: str = Field(validation_alias=AliasChoices(*QUESTION_FIELDS, "text"))

    @classmethod
    def fits(cls, record: dict[str, Any]) -> bool:
        is_other = record.get("title") or record.keys() & QUESTION_FIELDS
        return "text" in record and not is_other and bool(record.keys() & ID_FIELDS)

    @model_validator(mode="before")
    @classmethod
    def _unnest(cls, fields: Any) -> Any:
        metadata = lower_keys(unpacked(fields.get("metadata")))
        answer = metadata.get("answer") if isinstance(metadata, dict) else None
        return lower_keys({"answers": answer} | fields if "answer" not in fields else fields)


def is_retrieval_set(path: Path, encoding: str | None, named: bool) -> bool:
    """Whether it is a folder with queries, or queries that are no JSON or have qrels nearby."""
    if path.is_dir():
        return bool(_named(path, _QUERIES))
    if path.suffix.lower() == ".xlsx":
        return False
    if not holds_records(path, encoding):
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
        id = _id_of(record.value)
        unseen.discard(id)
        if relevant := grades.get(id):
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
        beside = [file for file in qrels if part(file) == part(path)]
        judged = beside or (qrels if _named(folder, _QUERIES) in ([], [path]) else [])
        if len(judged) > 1:
            logger.info("%s is read without its qrels. Choose those with --split.", path)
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


def _id_of(value: Any) -> str:
    fields = lower_keys(value) if isinstance(value, dict) else {}
    return next((str(as_text(fields[name])).strip() for name in ID_FIELDS if name in fields), "")


def _queries(path: Path, encoding: str | None) -> Iterator[Record]:
    if holds_records(path, encoding):
        yield from read_records(path, encoding)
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
    rows, names = list(table_rows(path, encoding)), _UNNAMED
    for at, (_, cells) in enumerate(rows[:_TOP_ROWS]):
        lowered = [cell.lower() for cell in cells]
        text = next((name for name in (*QUESTION_FIELDS, "text", "title") if name in lowered), "")
        if id := next((n for n in lowered if text and n != text and _QUERY_ID.fullmatch(n)), ""):
            rows, names = rows[at + 1 :], [{id: "_id", text: "text"}.get(n, n) for n in lowered]
            break
    for line, cells in rows:
        fields = {name: cell for name, cell in zip(names, cells, strict=False) if cell}
        fits = {"_id", "text"} <= fields.keys() and not any(cells[len(names) :])
        fits &= names is not _UNNAMED or " " not in cells[0]  # or it is a question and its answer
        cause = "it is not an id and a query. Give those two columns, or a header that names them"
        yield Record(f"line {line}", fields, "" if fits else cause)


def _read_qrels(path: Path, encoding: str | None) -> dict[str, dict[str, float]]:
    """For each judged query, its relevant passages with their highest grades."""
    grades: dict[str, dict[str, float]] = defaultdict(dict)
    for record in _judgments(path, encoding):
        try:
            query, passage, grade = (record.value[role] for role in _ROLES)
            if not (query and passage and isfinite(grade := float(grade))):
                raise ValueError
        except (KeyError, TypeError, ValueError):
            raise GraphQAError(
                f"{path}, {record.place}: it is not a query's id, a passage's id and a grade."
            ) from None
        if grade > grades[query].get(passage, 0):
            grades[query][passage] = grade
    if not grades:
        raise GraphQAError(f"{path} holds no judgment.")
    return grades


def _role(name: str) -> str:
    return next((role for role, names in _ROLES.items() if names.fullmatch(name.lower())), "")


def _judgments(path: Path, encoding: str | None) -> Iterator[Record]:
    if holds_records(path, encoding):
        for record in read_records(path, encoding):
            fields = lower_keys(record.value) if isinstance(record.value, dict) else {}
            yield Record(record.place, {_role(k): str(as_text(v)) for k, v in fields.items()})
        return
    # TREC parts its four columns by spaces, and its ids may have commas.
    is_spaced = re.search(r"^\S+ +(Q?0|[\d.]+) +\S+ +-?\d+ *$", opening_of(path, encoding), re.M)
    rows = [
        (line, cells if len(cells) > 2 else " ".join(cells).split())
        for line, cells in table_rows(path, encoding, "\t" if is_spaced else "")
    ]
    header: list[str] = []
    for at, (_, cells) in enumerate(rows[:_TOP_ROWS]):
        if _ROLES.keys() <= set(map(_role, cells)):
            header, rows = cells, rows[at + 1 :]
            break
    roles = list(map(_role, header))
    for line, cells in rows:
        if cells != header:  # files that were joined repeat it
            names = roles or ["query", *[""] * (len(cells) == 4), "passage", "grade"]
            fits = not any(cells[len(names) :])
            yield Record(f"line {line}", dict(zip(names, cells, strict=False)) if fits else None)


def _passages(folder: Path, ids: set[str], encoding: str | None) -> dict[str, dict[str, Any]]:
    """The title and text of each, if the collection is in the folder."""
    files = [p for p in _files(folder) if _words(p) == {"corpus"} and holds_records(p, encoding)]
    passages = {}
    for record in read_records(files[0], encoding) if files else ():
        if record.problem:
            raise GraphQAError(f"{files[0]}, {record.place}: {record.problem}.")
        if (id := _id_of(record.value)) in ids:
            passages[id] = lower_keys(record.value)
    if files and (absent := ids - passages.keys()):
        logger.warning(
            "%d of %d relevant passages are not in %s, such as '%.60s'.",
            *(len(absent), len(ids), files[0], min(absent)),
        )
    return passages
