"""A trained model, with all that it needs to be given new questions."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any, ClassVar, Self, TypeVar

import torch
from pydantic import BaseModel, NonNegativeInt, model_validator
from torch.nn.parameter import is_lazy
from torch_geometric.data import Batch, Data

from graphqa.errors import GraphQAError, TooLarge
from graphqa.example import Example
from graphqa.graphs.builder import GraphBuilder, GraphConfig, build
from graphqa.graphs.dataset import GraphDataset, GraphList
from graphqa.graphs.question_graph import channels_of, from_fields
from graphqa.graphs.store import StoredRecipe
from graphqa.models.base import Model
from graphqa.runtime.counts import describe_losses
from graphqa.runtime.progress import progress
from graphqa.runtime.workers import autocast, join_workers, own_randomness
from graphqa.storage.files import StrPath
from graphqa.storage.formats import RUN, SEED_PREFIX, WEIGHTS
from graphqa.storage.hub import run_folder
from graphqa.storage.shards import in_shards
from graphqa.storage.tensors import read_tensors
from graphqa.training.batches import (
    Loaded,
    Loader,
    Questions,
    examples_of,
    in_batches,
    name_of,
)
from graphqa.training.loop import Epoch
from graphqa.training.parts import PARTS, Part, load_parts
from graphqa.training.recipe import Recipe

logger = logging.getLogger(__name__)

Device = str | torch.device | None
_Result = TypeVar("_Result")

#: The trained runs that come with the package, by the names that stand for them.
SHIPPED = {
    "graph": Path(__file__).parent / "shipped_retriever",
    "evidence": Path(__file__).parent / "shipped_evidence",
}


class RunManifest(BaseModel):
    recipe: StoredRecipe
    graphs: GraphConfig
    seed: int
    data_fingerprint: str
    train_examples: int
    valid_examples: int
    versions: dict[str, str]
    fingerprints: dict[str, str] = {}
    transformed: bool = False
    finished: bool
    metric: str = "score"
    best_epoch: NonNegativeInt
    history: list[Epoch]
    statistics: dict[str, Any]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.best_epoch > len(self.history):
            raise ValueError(f"its best epoch is {self.best_epoch} of {len(self.history)}")
        return self

    def stored_recipe(self, folder: Path) -> Recipe:
        self.graphs.check_registered()
        return Recipe.stored(self.recipe, folder)


def read_weights(folder: Path) -> dict[str, torch.Tensor]:
    if not (folder / WEIGHTS).exists():
        raise GraphQAError(f"{folder} has no weights yet. Run `graphqa fit --resume` on it.")
    return read_tensors(folder / WEIGHTS)[0]


class TrainedModel:
    """A model with its recipe, and with the builder of the graphs that it was trained on."""

    parts: ClassVar[Mapping[str, Part]] = PARTS

    def __init__(
        self,
        recipe: Recipe,
        graphs: GraphConfig,
        model: Model,
        device: Device = None,
        transformed: bool = False,
    ) -> None:
        self.recipe, self.graphs, self._transformed = recipe, graphs, transformed
        self.workers, self._building = join_workers(device), Lock()
        self.model = model.to(self.workers.device).eval()

    @classmethod
    def load(
        cls, folder: StrPath, settings: Mapping[str, Any] | None = None, *, device: Device = None
    ) -> Self:
        """Opens what `fit` wrote or, given the word `pretrained`, the reader with no training.

        Args:
            folder: A folder, or a name on the Hugging Face hub: `owner/name[@revision]`.
            settings: New places for the encoder, the word vectors or the index, and settings that
                training did not fix, such as `batch_size`.
            device: Such as `cpu` or `cuda:1`. By default it is a GPU if there is one.
        """
        device = join_workers(device).device
        if folder == "pretrained":
            return cls._pretrained(settings, device)
        folder = (
            SHIPPED[folder] if isinstance(folder, str) and folder in SHIPPED else run_folder(folder)
        )
        if not RUN.holds(folder) and (seeds := sorted(folder.glob(f"{SEED_PREFIX}*/"))):
            raise GraphQAError(
                f"{folder} is a folder of seeds. Name one run, such as {seeds[0]}, or score them "
                "all with `graphqa compare`."
            )
        manifest = RUN.read_manifest(folder, RunManifest)
        trained = manifest.stored_recipe(folder)
        weights = read_weights(folder)
        if not manifest.finished:
            logger.warning("%s is unfinished: using its best epoch so far.", folder)
        recipe = trained.updated(settings)
        recipe.check_differs_only_in(recipe.adjustable(), trained, folder)
        graphs = recipe.graph_config(like=manifest.graphs)
        parts = load_parts(cls.parts, recipe, device, manifest.fingerprints)
        with own_randomness():
            model = recipe.model_type(
                recipe.parts["model"], graphs.layout, manifest.statistics, **parts
            )
        wanted = model.saved_state()
        if wanted.keys() != weights.keys() or not all(
            is_lazy(own) or own.shape == weights[name].shape for name, own in wanted.items()
        ):
            raise RUN.damaged(folder / WEIGHTS, "its weights are not those of the run's recipe")
        model.load_state_dict(weights, strict=False)
        return cls(recipe, graphs, model, device, manifest.transformed)

    @classmethod
    def _pretrained(cls, settings: Mapping[str, Any] | None, device: torch.device) -> Self:
        recipe = Recipe.load("reader").updated(settings)
        graphs, parts = recipe.graph_config(), load_parts(cls.parts, recipe, device)
        model = recipe.model_type(recipe.parts["model"], graphs.layout, {}, **parts)
        return cls(recipe, graphs, model, device)

    @property
    def settings(self) -> dict[str, Any]:
        """The recipe's name, and the value of each of its settings."""
        return self.recipe.to_dict()

    def map(
        self,
        work: Callable[[Batch, Sequence[Example]], list[_Result]],
        questions: Questions,
        total: int,
        with_graphs: bool = True,
    ) -> list[_Result]:
        """Gives `work` each batch without its gold. The workers' results come back in order."""
        done = []
        self.model.counts.clear()
        with progress("Answering", total) as advance:
            for turn, loaded in self._batches(questions, with_graphs and self.model.needs_graphs):
                blind = loaded.without_gold()
                with torch.no_grad(), self.autocast():
                    done.append((turn, work(blind.batch, blind.examples)))
                advance(len(loaded.examples))
        for line in describe_losses(self.model.counts):
            logger.info(line)
        in_order = sorted(self.workers.gather(done), key=lambda pair: pair[0])
        return [result for _, results in in_order for result in results]

    def batch_of(self, examples: Sequence[Example], always: bool = False) -> Batch:
        """Their graphs without any gold, if the model needs graphs or `always` asks for them."""
        if not (always or self.model.needs_graphs):
            return Batch()
        loader = Loader(examples, self.workers.device, self.model.needs_edges)
        with self._building:
            graphs = [from_fields(fields) for _, fields in build(self.builder, examples)]
        return loader.collate(self.checked(loader.transformed(graphs)), ()).without_gold().batch

    def autocast(self) -> torch.autocast:
        return autocast(self.workers.device, self.recipe.training.precision)

    @cached_property
    def builder(self) -> GraphBuilder:
        graphs = self.graphs
        if not self.model.needs_encoders:  # a baseline may be fitted on another recipe's store
            bare = dict.fromkeys(graphs.fingerprints or (), "none") | {"tags": False}
            graphs = GraphConfig(builder=graphs.builder, settings=graphs.settings | bare)
        return graphs.open(self.workers.device)[0]

    def _batches(self, source: Questions, with_graphs: bool) -> Iterator[tuple[int, Loaded]]:
        """This worker's batches, each with its turn among all workers' work."""
        workers, size = self.workers, self.recipe.training.batch_size
        mine = (workers.rank, None, workers.count)
        if not with_graphs:
            examples = iter(examples_of(source))
            for turn, chunk in islice(
                enumerate(iter(lambda: [*islice(examples, size)], [])), *mine
            ):
                yield turn, Loaded(Batch(), chunk)
            return
        stored = isinstance(source, GraphDataset) and source.config.matches(self.graphs)
        builder = self.builder if stored and not source.config.is_complete else None  # type: ignore[union-attr]
        loader = Loader(source, workers.device, self.model.needs_edges, builder)
        if (
            self._transformed
            and not isinstance(source, GraphList)
            and not getattr(source, "transform", None)
        ):
            logger.warning("The run was trained with a transform, and these graphs have none.")
        if stored or isinstance(source, GraphList):
            for turn, batch in islice(enumerate(in_batches(range(len(loader)), size)), *mine):
                graphs, asked = loader.graphs(batch)
                yield turn, loader.collate(self.checked(graphs), asked)
            return
        self.builder.counts.clear()
        skip_invalid = getattr(source, "skip_invalid", False)
        for turn, shard in islice(enumerate(in_shards(examples_of(source))), *mine):
            built = build(self.builder, shard, skip_invalid=skip_invalid)
            try:
                while pairs := list(islice(built, size)):
                    graphs = loader.transformed([from_fields(fields) for _, fields in pairs])
                    yield turn, loader.collate(self.checked(graphs), [e for e, _ in pairs])
            except TooLarge as error:
                advice = "Shorten it, or pass --skip-invalid."
                raise GraphQAError(f"{name_of(source)}, {error}. {advice}") from None
        self.model.counts.update(self.builder.counts)

    def checked(self, graphs: list[Data]) -> list[Data]:
        """The graphs, if their fields are as wide as those that the model was trained on."""
        trained, found = self.graphs.layout.channels, channels_of(graphs[0])
        by_name = self.graphs.layout.feature_names if self.model.reads_by_name else ()
        for name in trained.keys() - by_name if self.model.needs_encoders else ():
            if found.get(name) != trained[name]:
                raise GraphQAError(
                    f"The run was trained on graphs whose '{name}' has {trained[name]} channels, "
                    f"and in these it has {found.get(name, 'none')}. Give `Run.predict` graphs "
                    "that were made or transformed as its own were."
                )
        return graphs
