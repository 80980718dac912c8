"""`ask_knowledge`: one question, answered from a knowledge graph."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from graphqa.answering.run import Run
from graphqa.errors import GraphQAError, first_problem
from graphqa.example import Example
from graphqa.knowledge.graph import KnowledgeGraph
from graphqa.runtime.workers import join_workers
from graphqa.storage.files import StrPath
from graphqa.training.parts import load_parts
from graphqa.training.recipe import Recipe
from graphqa.training.trained import Device


@dataclass(frozen=True)
class KnowledgeAnswer:
    """What a knowledge graph says to a question.

    Attributes:
        answer: The first of `answers`, or None if the graph holds no answer.
        answers: The whole set, best first, or the count that was asked for.
        triples: The head, relation and tail of the facts that lead to each answer in turn.
        note: Why there is no answer, or else the words that the answer leaves aside.
    """

    answer: str | None
    answers: tuple[str, ...] = ()
    triples: tuple[tuple[str, str, str], ...] = ()
    note: str = ""


def ask_knowledge(
    question: str,
    knowledge: StrPath | KnowledgeGraph,
    *,
    run: StrPath | Run | None = None,
    settings: Mapping[str, Any] | None = None,
    device: Device = None,
) -> KnowledgeAnswer:
    """Answers with entities of a graph, starting from those that the question names.

    Args:
        knowledge: What `index_triples` wrote.
        run: A run of the recipe `kgqa`; load it once for many questions. Without one, the
            question's words are matched to the names of the relations.
        settings: Changes to that recipe, such as `hops`.
    """
    try:
        example = Example(id="question", question=question)
    except ValidationError as error:
        raise GraphQAError(f"This cannot be asked: {first_problem(error)}.") from None
    graph = knowledge if isinstance(knowledge, KnowledgeGraph) else KnowledgeGraph.load(knowledge)
    [found] = _open(run, graph, settings or {}, device).predict([example])
    if found.declined or not found.answers:
        return KnowledgeAnswer(None, note=found.note or "The run found no answer in the graph.")
    return KnowledgeAnswer(found.answer, found.answers, found.triples or (), found.note or "")


def _open(
    run: StrPath | Run | None, graph: KnowledgeGraph, settings: Mapping[str, Any], device: Device
) -> Run:
    place = graph.index.folder.resolve()
    changes = {**settings, "knowledge": str(place)}
    if run is None:
        return _untrained(json.dumps(changes, default=str), repr(graph.index.manifest), device)
    loaded = run if isinstance(run, Run) else Run.load(run, changes, device=device)
    if "knowledge" not in loaded.settings or loaded.model.needs_candidates:
        raise GraphQAError(f"The run is of the recipe {loaded.settings['name']}, and not of kgqa.")
    if loaded is run and (settings or device or Path(run.settings["knowledge"]).resolve() != place):
        raise GraphQAError(
            "A run that is loaded takes no other graph or settings. Give them to `Run.load`, as in "
            f"Run.load(folder, {{'knowledge': {str(place)!r}}})."
        )
    return loaded


@lru_cache(maxsize=1)
def _untrained(settings: str, manifest: str, device: Device) -> Run:
    """Kept, with its encoder, until other settings come or the index is written anew."""
    recipe = Recipe.load("kgqa").updated(json.loads(settings) | {"learned": False})
    graphs = recipe.graph_config()
    parts = load_parts(Run.parts, recipe, join_workers(device).device)
    model = recipe.model_type(recipe.parts["model"], graphs.layout, {}, **parts)
    return Run(recipe, graphs, model, device)
