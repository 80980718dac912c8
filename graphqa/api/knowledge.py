"""`ask_knowledge`: one question, answered from a knowledge graph."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from pydantic import ValidationError

from graphqa.errors import GraphQAError, first_problem
from graphqa.example import Example
from graphqa.knowledge.graph import KnowledgeGraph
from graphqa.models.kgqa.model import KGQA
from graphqa.runtime.workers import join_workers
from graphqa.storage.files import StrPath
from graphqa.training.parts import load_parts
from graphqa.training.recipe import Recipe
from graphqa.training.run import Device, Run

# A run shares its probability among paths that mean the same, so less of it is enough.
_LEAST_PROBABILITY, _LEAST_LIKENESS = 0.1, 0.4


@dataclass(frozen=True)
class KnowledgeAnswer:
    """What a knowledge graph says to a question.

    Attributes:
        answer: The first of `answers`, or None if the graph holds no answer.
        answers: The whole set, best first.
        triples: The head, relation and tail of the facts that lead to each answer in turn.
        note: Why there is no answer. Without a run, also the words that an answer leaves aside.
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
    loaded = _open(run, graph._index.folder.resolve(), settings or {}, device)
    if not graph.link(example.question):
        return KnowledgeAnswer(None, note="The question names no entity of the graph.")
    [found] = loaded.predict([example])
    model = cast(KGQA, loaded.model)
    least = _LEAST_PROBABILITY if model.settings.learned else _LEAST_LIKENESS
    if found.answers and found.triples and (found.confidence or 0) >= least:
        aside = [] if model.settings.learned else model.unmatched_words(question, found.triples)
        note = f"No relation was matched to: {', '.join(aside)}." if aside else ""
        return KnowledgeAnswer(found.answer, found.answers, found.triples, note)
    note = "No path of relations from the question's entity fits its words."
    if relations := dict.fromkeys(relation for _, relation, _ in found.triples or ()):
        note += f" The nearest goes by {', '.join(relations)}."
    return KnowledgeAnswer(None, note=note)


def _open(
    run: StrPath | Run | None, place: Path, settings: Mapping[str, Any], device: Device
) -> Run:
    own = {**settings, "knowledge": str(place)}
    if run is None:
        recipe = Recipe.load("kgqa").updated(own | {"learned": False})
        graphs, parts = recipe.graph_config(), load_parts(recipe, join_workers(device).device)
        model = recipe.model_type(recipe.parts["model"], graphs.layout, {}, **parts)
        return Run(recipe, graphs, model, device)
    loaded = run if isinstance(run, Run) else Run.load(run, own, device=device)
    if loaded.settings["builder"] != "topics":
        raise GraphQAError(f"The run is of the recipe {loaded.settings['name']}, and not of kgqa.")
    if loaded is run and (settings or device or Path(run.settings["knowledge"]).resolve() != place):
        raise GraphQAError(
            "A run that is loaded takes no other graph or settings. Give them to `Run.load`, as in "
            f"Run.load(folder, {{'knowledge': {str(place)!r}}})."
        )
    return loaded
