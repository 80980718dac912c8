"""Answers from a user's own files, with the passages that they rest on."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from graphqa.api.predicting import open_run
from graphqa.documents.notes import read_notes
from graphqa.errors import GraphQAError, first_problem
from graphqa.example import Example
from graphqa.knowledge.conceptnet import ConceptNet
from graphqa.knowledge.paths import ConceptPath
from graphqa.models.reader.selection import worth_reading
from graphqa.retrieval.rule import IndexedDocuments, follow_chains
from graphqa.storage.files import StrPath
from graphqa.storage.formats import RUN
from graphqa.text.names import find_names
from graphqa.text.tokens import Tokens, stems, tokenize
from graphqa.training.run import Run, RunManifest

_SHORTLIST = 10
_MENTIONS_IN_A_PASSAGE = 2000
_LEAST_COVERAGE = 0.25
_PATHS_SHOWN = 5


@dataclass(frozen=True)
class Evidence:
    source: str
    text: str
    title: str = ""


@dataclass(frozen=True)
class Answer:
    """If nothing in the files is linked to the question, `answer` is `None` and `note` says so."""

    answer: str | None
    evidence: list[Evidence] = field(default_factory=list)
    paths: list[ConceptPath] = field(default_factory=list)
    note: str = ""


class Corpus:
    """Text and Markdown files, indexed once for any number of questions.

    Args:
        paths: Files, and folders to read with all below them.
        run: A run that writes answers; by default the pretrained reader.
        conceptnet: An index. Each answer then lists the paths from its question to its evidence.
        settings: As for `Run.load`, such as `{"model": "google/flan-t5-small"}`.

    Attributes:
        skipped: The files that could not be read, each with the cause.
    """

    def __init__(
        self,
        paths: StrPath | Sequence[StrPath],
        *,
        run: StrPath | Run = "pretrained",
        conceptnet: StrPath | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        listed = [paths] if isinstance(paths, str | os.PathLike) else paths
        self._notes, self.skipped = read_notes([Path(path) for path in listed])
        self._conceptnet = None if conceptnet is None else ConceptNet.load(conceptnet)
        self._run = open_run(run, _with_index(run, settings, conceptnet), None)
        if self._run.model.needs_candidates:
            raise GraphQAError(
                "That run chooses among candidates, and a question to files has none. "
                "Use a run of the reader or of noic, or leave --run out."
            )
        documents = [tokenize(note.document.content) for note in self._notes]
        self._passages = IndexedDocuments(
            documents,
            [note.document.title for note in self._notes],
            find_names(documents, self._run.settings["names"]),
            max_mentions=_MENTIONS_IN_A_PASSAGE * len(documents),
        )

    def __len__(self) -> int:
        """The number of passages."""
        return len(self._notes)

    def ask(self, question: str) -> Answer:
        example, words = _checked(question), tokenize(question)
        if note := self._missing_link(words):
            return Answer(None, note=note)
        chain = follow_chains(self._passages, words, _SHORTLIST)
        shortlist = [self._notes[doc] for doc in chain.order]
        documents = tuple(note.document for note in shortlist)
        [prediction] = self._run.predict([example.model_copy(update={"documents": documents})])

        if prediction.evidence is None:
            chosen = worth_reading(chain.order, chain.odds.tolist(), chain.parent)
            read = [self._notes[doc] for doc in chosen]
        else:
            read = [shortlist[doc] for doc in prediction.evidence]
        evidence = [Evidence(str(n.source), n.document.text, n.document.title) for n in read]
        texts = [note.document.content for note in read]
        paths = self._conceptnet.paths(question, texts, match="phrase") if self._conceptnet else []
        return Answer(prediction.answer, evidence, paths[:_PATHS_SHOWN])

    def _missing_link(self, question: Tokens) -> str:
        """Why the files cannot answer: they lack all of the question's names, or most words."""
        known = self._passages.with_stem
        names = [word for word in question.words[1:] if word.istitle() and stems([word])]
        words = [word for word in question.words if stems([word])]
        unknown = [word for word in words if stems([word])[0] not in known]
        if names and set(names) <= set(unknown):
            unknown = names
        elif words and 1 - len(unknown) / len(words) > _LEAST_COVERAGE:
            return ""
        cause = f": they never mention {', '.join(dict.fromkeys(unknown))}" if unknown else ""
        return f"Nothing in the documents is linked to the question{cause}."


def ask(
    question: str,
    paths: StrPath | Sequence[StrPath],
    *,
    run: StrPath | Run = "pretrained",
    conceptnet: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Answer:
    """Answers one question from text and Markdown files. For several, make a `Corpus`."""
    _checked(question)  # before the slow part
    return Corpus(paths, run=run, conceptnet=conceptnet, settings=settings).ask(question)


def _with_index(
    run: StrPath | Run, settings: Mapping[str, Any] | None, conceptnet: StrPath | None
) -> Mapping[str, Any] | None:
    """`conceptnet` is also the index's place, for a run that was trained with one."""
    if conceptnet is None or isinstance(run, Run) or run == "pretrained":
        return settings
    if "conceptnet" in (RUN.read_manifest(Path(run), RunManifest).graphs.fingerprints or ()):
        return {**(settings or {}), "conceptnet": str(conceptnet)}
    return settings


def _checked(question: str) -> Example:
    try:
        return Example(id="question", question=question, documents=())
    except ValidationError as error:
        raise GraphQAError(f"Cannot ask that: {first_problem(error)}.") from None
