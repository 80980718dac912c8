"""What every graph builder offers, and the record of how a store's graphs were built."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch
from pydantic import BaseModel
from torch import Tensor
from torch_geometric.data import Data

from graphqa.errors import GraphQAError, TooLarge
from graphqa.example import Example, canonical
from graphqa.graphs.question_graph import Fields, to_fields
from graphqa.registry import BUILDERS, ENCODERS, Settings
from graphqa.runtime.counts import EMPTY
from graphqa.storage.layout import Layout
from graphqa.text.encoders import Encoder, encoder_kind


class GraphBuilder(ABC):
    """Turns an `Example` into a `Data`. Only `label` ever sees the gold answer.

    Args:
        settings: An instance of `settings_type`.
        encoder_settings: Those of the encoder that an `encoder` setting names.
        jobs: How many threads it may use.

    Attributes:
        half_precision: The fields that a store may keep in float16.
        completes_on_load: A store holds only a part of each graph, and `completed` makes the rest.
        layout: What models are told of the graphs.
        counts: Whatever was cut or is missing. Each count is reported when a build ends.
    """

    settings_type: ClassVar[type[Settings]] = Settings
    half_precision: ClassVar[frozenset[str]] = frozenset()
    completes_on_load: ClassVar[bool] = False

    def __init__(
        self,
        settings: Any,
        *,
        encoder_settings: Settings | None = None,
        device: torch.device | str = "cpu",
        jobs: int = 1,
    ) -> None:
        self.settings, self.device, self.jobs = settings, torch.device(device), jobs
        self.layout = Layout()
        self.counts: Counter[str] = Counter()
        self._encoder_settings = encoder_settings
        self.fingerprints: dict[str, str] = {}

    def prepare(self, examples: Sequence[Example]) -> None:  # noqa: B027
        """Is told of the next few hundred examples, for work that is faster in bulk."""

    @abstractmethod
    def graph(self, example: Example) -> Data:
        """The example's graph. Its fields are tensors, or anything that JSON can hold."""

    def finished(self, graph: Data) -> Data:
        """Is given what `graph` returned, after any subclass has added to it."""
        return graph

    def label(self, example: Example, graph: Data) -> Tensor:
        """The graph's `y`: by default the answer's position in `example.choices`, or -1."""
        choices = example.choices
        labels = [choices.index(a) for a in map(canonical, example.answers) if a in choices]
        return torch.tensor(labels[:1] or [-1])

    def survey(self, examples: Iterable[Example]) -> str:
        """Sees a store's examples without their gold, and returns a hash of its other input."""
        return ""

    def why_empty(self, example: Example, graph: Data) -> str:
        """Why no model could learn anything from this graph, if that is so."""
        return "" if graph.num_nodes else "the builder found no node"

    def tally(self, example: Example, graph: Data) -> None:
        """Adds a graph to `counts`."""
        self.counts.update(examples=1, nodes=graph.num_nodes, candidates=len(example.choices))

    def prepare_to_store(self, examples: Sequence[Example]) -> None:
        """As `prepare`, but it may leave out what `completed` adds when a batch is loaded."""
        self.prepare(examples)

    def completed(self, graphs: list[Data], examples: Sequence[Example]) -> list[Data]:
        """Stored graphs with what `prepare_to_store` left out."""
        return graphs

    def record(self, key: str, resource: Any) -> Any:
        """Notes what the setting names, so that a run can find it from any folder and check it."""
        self.fingerprints[key], place = resource.fingerprint, Path(getattr(self.settings, key))
        if place.exists():
            self.settings = self.settings.model_copy(update={key: str(place.resolve())})
        return resource

    def load_encoder(self) -> Encoder:
        kind = ENCODERS[encoder_kind(self.settings.encoder)]
        own = self._encoder_settings or kind.settings_type()
        return self.record("encoder", kind(self.settings.encoder, own, self.device))


def build(
    builder: GraphBuilder,
    examples: Sequence[Example],
    *,
    storing: bool = False,
    skip_invalid: bool = False,
) -> Iterator[tuple[Example, Fields]]:
    """Each example with its graph as a store keeps it, so that both give the same answers."""
    blind = [example.without_gold() for example in examples]
    (builder.prepare_to_store if storing else builder.prepare)(blind)
    for example, question in zip(examples, blind, strict=True):
        try:
            graph = builder.finished(builder.graph(question))
        except TooLarge as error:
            if not skip_invalid:
                raise TooLarge(f"example {example.id}: {error}") from None
            builder.counts["skipped"] += 1
            continue
        graph.y = builder.label(example, graph)
        builder.tally(example, graph)
        if cause := builder.why_empty(example, graph):
            builder.counts[EMPTY + cause] += 1
        yield example, to_fields(graph, builder.half_precision)


class GraphConfig(BaseModel):
    """How graphs were built: enough to build more that the same model can read.

    Attributes:
        fingerprints: Of the big things that settings name. `None` if graphqa never saw them.
    """

    builder: str = "entities"
    settings: dict[str, Any]
    encoder: str = "hub"
    encoder_settings: dict[str, Any] = {}
    fingerprints: dict[str, str] | None = None
    layout: Layout = Layout()

    @property
    def is_complete(self) -> bool:
        stores_vectors = self.settings.get("store_vectors", True)
        return bool(stores_vectors) and not BUILDERS[self.builder].completes_on_load

    def check_registered(self) -> None:
        """Says what is missing, before a plug-in's name is taken for a model on the hub."""
        BUILDERS[self.builder], ENCODERS[self.encoder]

    def open(self, device: torch.device, jobs: int = 1) -> tuple[GraphBuilder, "GraphConfig"]:
        """A builder of such graphs, its resources checked, and where it found them."""
        for key in self.fingerprints or ():
            place = Path(self.settings[key])
            if place.is_absolute() and not place.exists():
                raise GraphQAError(f"{place} is gone. Say where it is now: --set {key}=PATH.")
        kind = BUILDERS[self.builder]
        builder = kind(
            kind.settings_type(**self.settings),
            encoder_settings=ENCODERS[self.encoder].settings_type(**self.encoder_settings),
            device=device,
            jobs=jobs,
        )
        found, known = builder.fingerprints, self.fingerprints
        if known is not None and (differing := known.items() ^ found.items()):
            key, _ = min(differing)
            raise GraphQAError(
                f"'{self.settings[key]}' is not the {key} that the graphs were built with. Point "
                f"at that one with --set {key}=..., or build them anew."
            )
        settings = builder.settings.model_dump(mode="json")
        opened = {"settings": settings, "fingerprints": found, "layout": builder.layout}
        return builder, self.model_copy(update=opened)

    def matches(self, other: "GraphConfig") -> bool:
        """Whether both give the same graphs, wherever their resources are kept."""
        return self.builder == other.builder and self.identity() == other.identity()

    def identity(self) -> tuple[Any, ...]:
        kind = BUILDERS[self.builder].settings_type
        return (
            kind(**self.settings).model_dump(exclude=kind.adjustable),
            self.encoder_settings,
            self.fingerprints,
            self.layout.model_dump(exclude={"channels"}),
        )
