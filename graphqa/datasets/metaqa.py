"""MetaQA's text files: `question with [Entity]`, a tab, and `answer|answer`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from graphqa.datasets.format import Format
from graphqa.datasets.records import Record, holds_records, opening_of, table_rows
from graphqa.example import Example
from graphqa.registry import register_format

_NAME = re.compile(r"\[((?:[^\[\]]++|\[[^\[\]]*\])++)\]")  # a name may have brackets of its own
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
    rows = (line.partition("\t") for line in opening_of(path, encoding).splitlines())
    found = any(tab and _NAME.search(question) for question, tab, _ in rows)
    return (named or found) and not holds_records(path, encoding)


def read_metaqa(path: Path, encoding: str | None) -> Iterator[Record]:
    # The official files are all called qa_test.txt, in folders such as 2-hop/vanilla.
    hops = [f"{n}hop" for part in path.parts[-3:] for n in _HOPS.findall(part)]
    has_answers = "\t" in opening_of(path, encoding)
    for line, (question, *cells) in table_rows(path, encoding, "\t"):
        answers = [answer.strip() for answer in "".join(cells).split("|") if answer.strip()]
        fields = {"bracketed_question": question, "answers": answers, "hops": "".join(hops[-1:])}
        if any(cells[1:]):
            yield Record(
                f"line {line}", problem="it has several tabs, and answers are parted by '|'"
            )
        elif has_answers and not cells:  # or its answers would be part of the question
            yield Record(f"line {line}", problem="it has no tab before its answers")
        elif not _HEADER.fullmatch("\t".join([question, *cells])):
            yield Record(f"line {line}", fields)
