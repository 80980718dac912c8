"""What the fit loop, a run and the explanation page ask of every model."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn
from torch_geometric.data import Batch

from graphqa.errors import GraphQAError
from graphqa.example import Example, Prediction
from graphqa.registry import Settings
from graphqa.storage.layout import Layout

Statistics = dict[str, Any]
Calls = list[tuple[Any, tuple[Any, ...]]]


class Highlight(NamedTuple):
    """The weight that a model gave to some characters of a document's `content`."""

    doc: int
    start: int
    end: int
    weight: float


@dataclass
class Trace:
    """What a model attended to while it answered. It fills in what it has.

    Attributes:
        text: The parts of the documents that it weighed.
        prior: Each word's probability of lying in the answer, if a graph steered the decoder.
        question: The weight of each word of the question.
        copied: Each word of the answer, and the share of its probability that came from copying.
        gates: For each NOIC layer, the memory's mean share in its output.
        slots: By kind of memory, the mean attention on each of its slots.
    """

    text: list[Highlight] = field(default_factory=list)
    prior: list[Highlight] = field(default_factory=list)
    question: list[float] = field(default_factory=list)
    copied: list[tuple[str, float]] = field(default_factory=list)
    gates: list[float] = field(default_factory=list)
    slots: dict[str, list[float]] = field(default_factory=dict)


class Model(nn.Module, ABC):
    """What `fit` trains. A run saves its whole state dict, buffers included.

    Args:
        settings: An instance of `settings_type`.
        layout: What the graphs hold.
        statistics: What `gather_statistics` returned.

    Attributes:
        needs_candidates: Examples without candidates are refused.
        needs_edges: An entity graph's group ids are spelled out as `edge_index` and `edge_type`.
        needs_encoders: If false, it reads no vectors, and no encoder is loaded to predict.
        needs_nodes: `fit` refuses a store whose graphs are all empty.
        needs_parts: The big things that stay outside a run, and that `__init__` is given as
            keyword arguments: `reader`, `retriever` or `word_encoder`.
        reads_by_name: It picks its columns by their names, so graphs may have more than it reads.
        needs_graphs: If false, no graphs are built to predict, and the batch is empty.
        gives_answers: False for a retriever, which is scored by the passages that it finds.
        least_confidence: `ask` declines a prediction whose `confidence` is lower.
        counts: Whatever it cut or left out. Each count is reported to the user.
    """

    settings_type: ClassVar[type[Settings]] = Settings
    needs_candidates: ClassVar[bool] = False
    needs_edges: ClassVar[bool] = True
    needs_encoders: ClassVar[bool] = True
    needs_nodes: ClassVar[bool] = False
    reads_by_name: ClassVar[bool] = False
    needs_parts: ClassVar[tuple[str, ...]] = ()
    needs_graphs: bool = True
    gives_answers: bool = True
    least_confidence: float = 0.0

    def __init__(self, settings: Any, layout: Layout, statistics: Statistics) -> None:
        super().__init__()
        self.settings, self.statistics = settings, statistics
        self.counts: Counter[str] = Counter()

    @classmethod
    def gather_statistics(cls, settings: Any, examples: Iterable[Example]) -> Statistics:
        """What is learned without gradients, such as a vocabulary. A run keeps it as JSON."""
        return {}

    def initialize(self, open_builder: Callable[[], Any]) -> None:
        """Is called once before a new fit, with a function that gives the graphs' builder."""

    def start_from(self, other: "Model") -> None:
        """Takes the weights of a trained model of its own class, for `fit --init`."""
        self.load_state_dict(other.saved_state(), strict=False)

    def forward(self, batch: Batch, examples: Sequence[Example]) -> Tensor:
        """Each example's loss, `[examples]`. A model without parameters is never asked."""
        raise NotImplementedError

    @abstractmethod
    def predict(self, batch: Batch, examples: Sequence[Example]) -> list[Prediction]:
        """Answers; neither argument holds anything of the gold answer."""

    def trace(self, batch: Batch, example: Example, answer: str) -> Trace:
        """What `explain` shows of how `answer` came about. The batch holds this example alone."""
        return Trace()

    def trained_parameters(self) -> dict[str, nn.Parameter]:
        """The parameters that need gradients."""
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    def saved_state(self) -> dict[str, Tensor]:
        """What a run keeps. A model leaves out the frozen weights of its parts."""
        return self.state_dict()

    @classmethod
    def reads_paths(cls, settings: Any) -> bool:
        """Whether it reads the paths of `--conceptnet`. If not, the user is warned."""
        return True

    @classmethod
    def objection(cls, example: Example, training: bool) -> str:
        """Why it cannot use this example, if it cannot."""
        if training and example.answerable and not example.answers:
            return "it has no gold answer. Only `graphqa predict` does without one."
        if cls.needs_candidates and not example.candidates:
            return (
                "it has no candidates, and this recipe chooses among candidates. "
                "Add them, or use a recipe that writes its answers, such as noic."
            )
        return ""


def require(present: object, what: str, how: str) -> None:
    if not present:
        raise GraphQAError(
            f"This recipe needs {what}, and the graphs have none. Run `graphqa build-graphs` "
            f"with {how}."
        )


@contextmanager
def recorded_calls(model: nn.Module, kind: type) -> Iterator[Calls]:
    """The inputs of the model's layers of one kind, for a trace."""
    calls: Calls = []
    hooks = [
        layer.register_forward_pre_hook(lambda layer, inputs: calls.append((layer, inputs)))
        for layer in model.modules()
        if isinstance(layer, kind)
    ]
    try:
        yield calls
    finally:
        for hook in hooks:
            hook.remove()
