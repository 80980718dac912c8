"""`ask_knowledge`: one question, answered from a knowledge graph."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from pydantic import ValidationError

from graphqa.answering.run import Run
from graphqa.errors import GraphQAError, first_problem
from graphqa.example import Example
from graphqa.knowledge.graph import KnowledgeGraph
from graphqa.knowledge.linking import Mention
from graphqa.models.kgqa.model import KGQA
from graphqa.runtime.workers import join_workers
from graphqa.storage.files import StrPath
from graphqa.training.parts import load_parts
from graphqa.training.recipe import Recipe
from graphqa.training.trained import Device

# A run shares its probability among paths that mean the same, so less of it is enough.
_LEAST_PROBABILITY, _LEAST_LIKENESS = 0.1, 0.4
# A path of relations would answer these wrongly, and with the very opposite for a negation.
_BEYOND_PATHS = {
    "a negation": re.compile(r"\b(not|never|except|without|neither)\b|n['’]t\b", re.IGNORECASE),
    "yes or no": re.compile(r"^\W*(is|are|was|were|do|does|did|has|have) (?!you )", re.IGNORECASE),
}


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
    loaded = _open(run, graph.index.folder.resolve(), settings or {}, device)
    if not (mentions := graph.link(example.question)):
        return KnowledgeAnswer(None, note="The question names no entity of the graph.")
    if kind := _beyond_paths(example.question, mentions):
        note = f"Answers are the entities at the end of a path, which cannot express {kind}."
        return KnowledgeAnswer(None, note=note)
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


def _beyond_paths(question: str, mentions: Sequence[Mention]) -> str | None:
    for mention in mentions:  # `Never Let Me Go` negates nothing
        blank = "x" * (mention.end - mention.start)
        question = question[: mention.start] + blank + question[mention.end :]
    return next((kind for kind, sign in _BEYOND_PATHS.items() if sign.search(question)), None)


def _open(
    run: StrPath | Run | None, place: Path, settings: Mapping[str, Any], device: Device
) -> Run:
    own = {**settings, "knowledge": str(place)}
    if run is None:
        recipe = Recipe.load("kgqa").updated(own | {"learned": False})
        graphs, parts = (
            recipe.graph_config(),
            load_parts(Run.parts, recipe, join_workers(device).device),
        )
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
