"""MetaQA's text files: `question with [Entity]`, a tab, and `answer|answer`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from graphqa.datasets.fields import unquoted
from graphqa.datasets.format import Format
from graphqa.datasets.records import MAX_RECORD_CHARACTERS, Record
from graphqa.errors import GraphQAError
from graphqa.example import Example
from graphqa.registry import register_format
from graphqa.storage.files import open_text

_OPENING = 4_000
_NAME = re.compile(r"\[((?:[^\[\]]++|\[[^\[\]]*\])++)\]")  # a name may have brackets of its own
_JSON = re.compile(r"\s*(\{|\[\s*(\{|\]|$))")
_HEADER = re.compile(r"\W*questions?\W*\t\W*answers?\W*", re.IGNORECASE)
_HOPS = re.compile(r"(?<!\d)(\d)[-_]?hop", re.IGNORECASE)


@register_format("metaqa")
class MetaQA(Format):
    telltale_fields: ClassVar[set[str]] = {"bracketed_question"}
    priority = -11
    metrics = ("hits_at_1",)
    main_metric = "hits_at_1"

    bracketed_question: str
    answers: tuple[str, ...] = ()
    hops: str = ""

    def to_example(self, id: str) -> Example:
        names = [name.strip() for name in _NAME.findall(self.bracketed_question)]
        if not any(names):
            raise ValueError("its question has no [name in brackets]")
        return Example(
            id=id,
            question=_NAME.sub(r"\1", self.bracketed_question),
            entities=tuple(filter(None, names)),
            answers=self.answers,
            question_type=self.hops,
        )


def is_metaqa(path: Path, encoding: str | None, named: bool) -> bool:
    """Whether it is no JSON, and is named as MetaQA's or has such a line near its top."""
    if path.suffix.lower() == ".parquet":
        return False
    with open_text(path, encoding) as file:
        opening = file.read(_OPENING)
    rows = (line.partition("\t") for line in opening.splitlines())
    found = any(tab and _NAME.search(question) for question, tab, _ in rows)
    return (named or found) and not _JSON.match(opening)


def read_metaqa(path: Path, encoding: str | None) -> Iterator[Record]:
    # The official files are all called qa_test.txt, in folders such as 2-hop/vanilla.
    hops = [f"{n}hop" for part in path.parts[-3:] for n in _HOPS.findall(part)]
    with open_text(path, encoding) as file:
        has_answers = "\t" in file.read(_OPENING)
        file.seek(0)
        for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_CHARACTERS), ""), 1):
            place = f"line {number}"
            if len(line) == MAX_RECORD_CHARACTERS:
                raise GraphQAError(f"{path}, {place} is too long for a question and its answers.")
            if not line.strip() or _HEADER.fullmatch(line):
                continue
            question, *cells = map(unquoted, line.strip().split("\t"))
            if len(cells) > 1:
                yield Record(place, problem="it has several tabs, and answers are parted by '|'")
                continue
            if has_answers and "\t" not in line:  # or its answers would be part of the question
                yield Record(place, problem="it has no tab before its answers")
                continue
            answers = [answer.strip() for answer in "".join(cells).split("|") if answer.strip()]
            fields = {"bracketed_question": question, "answers": answers}
            yield Record(place, fields | {"hops": hops[-1] if hops else ""})
