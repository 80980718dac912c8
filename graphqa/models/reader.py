"""The `reader` recipe: a prompt and a language model, and perhaps BAG's vote."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, field_validator
from torch import Tensor
from torch_geometric.data import Batch

from graphqa.errors import GraphQAError
from graphqa.example import Example, Prediction, canonical
from graphqa.models.bag import Bag, BagSettings, count_answers
from graphqa.models.base import Highlight, Model, Statistics, Trace, recorded_calls, require
from graphqa.models.memories import Enrichment, gate_trace
from graphqa.nn import NOIC
from graphqa.readers.base import Reading
from graphqa.readers.prompts import FittedPrompt, fit_prompt
from graphqa.readers.reranker import DEFAULT_RERANKER
from graphqa.readers.seq2seq import Seq2SeqReader
from graphqa.registry import Settings, register_model
from graphqa.storage.layout import Layout
from graphqa.text.tfidf import tfidf_order

#: Gives the positions of an example's documents that are to be read, in order.
Chooser = Callable[[Example], list[int]]
#: Gives the evidence network's `EvidenceScores` for some of an example's documents.
Weigher = Callable[[Example, Sequence[int]], Any]

_LOG_ODDS_OF_A_MATCH = 10

# A run records these, so changing them changes new runs only.
_BAG_SETTINGS = BagSettings(
    channels=64,
    hidden_channels=32,
    hops=3,
    edge_types=3,
    dropout=0.3,
    mean_per_relation=True,
    output_states=True,
    use_place=True,
    use_prior=True,
    use_likeness=True,
    vector_scale=0.03,
)


class GraphReaderSettings(Settings):
    adjustable = frozenset(
        {"reader", "graph", "selection", "retriever", "reranker", "cite", "bag_weight"}
        | {"evidence", "embedder"}
    )

    reader: str = "auto"
    """The kind of language model: seq2seq, chat, extractive, server, or auto to tell by model."""
    graph: Literal["both", "select", "enrich", "none"] = "both"
    """select chooses passages, enrich trains a change to the encoder's output. none: no prior."""
    selection: Literal["retriever", "tfidf", "given"] = "retriever"
    """Who selects. tfidf takes as many passages as the retriever; given reads all, in order."""
    retriever: str = "graph"
    """For selection=retriever: graph, bm25, dense, hybrid, or a run of the recipe retriever."""
    evidence: str = "evidence"
    """The network that steers, cuts and cites: evidence, which ships, or a run of that recipe."""
    embedder: str = "auto"
    """A folder with a copy of that network's encoder of words; auto takes the one that it names."""
    reranker: str = DEFAULT_RERANKER
    """The cross-encoder that judges how well a text fits the question."""
    cite: bool = True
    """Give the sentences that each written answer rests on."""
    bag_weight: NonNegativeFloat = 1.0
    """With candidates, how much the scores of a BAG trained beside it count; 0 for no BAG."""
    graph_channels: PositiveInt = 32
    """The width of the R-GCNs."""
    hops: NonNegativeInt = 2
    """Their rounds."""
    lora_rank: NonNegativeInt = 0
    """Also train LoRA adapters of this rank in the pretrained model; 0 for none."""
    reading_share: float = Field(default=0.25, gt=0, le=1)
    """The share of each batch that goes through the pretrained model in training."""

    @field_validator("retriever", "evidence", "embedder")
    @classmethod
    def _from_any_folder(cls, name: str) -> str:
        is_word = name in ("graph", "bm25", "dense", "hybrid", "evidence", "auto")
        return name if is_word or not Path(name).is_dir() else str(Path(name).resolve())


class Read(NamedTuple):
    """A prediction, with the prompt, the reply and the evidence network's scores behind it."""

    prediction: Prediction
    prompt: FittedPrompt | None
    reading: Reading
    evidence: Any = None


@register_model("reader")
class GraphReader(Model):
    """Without statistics it is untrained, and has only the language model and its selection."""

    settings_type = GraphReaderSettings
    needs_edges = False
    needs_parts = ("reader", "retriever", "evidence")

    def __init__(
        self,
        settings: GraphReaderSettings,
        layout: Layout,
        statistics: Statistics,
        reader: Any,
        retriever: Chooser,
        evidence: Weigher,
    ) -> None:
        super().__init__(settings, layout, statistics)
        self.lm, self._choose_documents, self._weigh = reader, retriever, evidence
        self.selects = settings.graph in ("select", "both")
        self.retrieves = self.selects and settings.selection == "retriever"
        parts = set(statistics.get("parts", ()))
        channels, hops = settings.graph_channels, settings.hops
        self.needs_graphs = bool(parts - {"lora"})
        if self.needs_graphs:
            require(layout.entity_graph, "entity graphs", "--recipe reader")
        if parts & {"lora", "enrichment"} and not isinstance(reader, Seq2SeqReader):
            raise GraphQAError(
                "Only a sequence-to-sequence reader can be enriched or given LoRA adapters. "
                "Train with --set graph=select --set lora_rank=0."
            )
        if "lora" in parts:
            reader.add_lora(settings.lora_rank)
        self.bag = None
        if "bag" in parts:
            self.bag = Bag(BagSettings(**statistics["bag_settings"]), layout, statistics["answers"])
        self.enrichment = None
        if "enrichment" in parts:
            self.enrichment = Enrichment(layout, reader.channels, channels, hops)

    @classmethod
    def gather_statistics(cls, settings: Any, examples: Iterable[Example]) -> Statistics:
        answers = count_answers(example for example in examples if example.candidates)
        wanted = {
            "lora": settings.lora_rank,
            "enrichment": settings.graph in ("enrich", "both"),
            "bag": settings.graph != "none" and settings.bag_weight and answers["offers"],
        }
        parts = [part for part, on in wanted.items() if on]
        return {"parts": parts, "answers": answers, "bag_settings": _BAG_SETTINGS.model_dump()}

    def forward(self, batch: Batch, examples: Sequence[Example]) -> Tensor:
        losses = batch.x.new_zeros(len(examples))
        if self.bag is not None and (chosen := _with_candidates(examples)):
            more = self.bag(*self.subset(batch, examples, chosen))
            losses = losses.index_add(0, batch.y.new_tensor(chosen), more)
        if self.enrichment is not None or self.settings.lora_rank:
            # The small models above need many more steps than the large one can afford.
            share = self.settings.reading_share if self.training else 1
            chosen = torch.randperm(len(examples))[: math.ceil(share * len(examples))].tolist()
            batch, examples = self.subset(batch, examples, chosen)
            blind = [example.without_gold() for example in examples]
            prompts = [
                self._prompt(*pair)[0].prompt
                for pair in zip(blind, self.select(blind), strict=True)
            ]
            answers = [example.answers[0] for example in examples]
            more = self.lm.loss(prompts, answers, **self._enriching(batch, blind))
            losses = losses.index_add(0, batch.y.new_tensor(chosen), more)
        return losses

    def predict(self, batch: Batch, examples: Sequence[Example]) -> list[Prediction]:
        return [read.prediction for read in self.read(batch, examples, self.select(examples))]

    def read(
        self,
        batch: Batch,
        examples: Sequence[Example],
        selected: Sequence[Sequence[int]],
        weigh: Weigher | None = None,
        steer: bool = True,
    ) -> list[Read]:
        """Answers each example from those of its documents that are selected, in that order."""
        fitted = [self._prompt(*pair, weigh) for pair in zip(examples, selected, strict=True)]
        prompts = [each.prompt if steer else replace(each.prompt, bias=None) for each, _ in fitted]
        readings = self.lm.read(prompts, **self._enriching(batch, examples))
        votes = self._votes(batch, examples)
        for reading in readings:
            self.counts["answers were stopped at max_answer_tokens"] += reading.cut
            self.counts["replies were empty"] += not reading.answer
        done = []
        for i, (example, (prompt, scores), reading) in enumerate(
            zip(examples, fitted, readings, strict=True)
        ):
            prediction = Prediction(example.id, reading.answer)
            if example.candidates:
                prediction = self._choose(example, reading, votes.get(i))
            done.append(
                Read(replace(prediction, evidence=prompt.documents), prompt, reading, scores)
            )
        return done

    def trace(self, batch: Batch, example: Example, answer: str) -> Trace:
        (prompt, parts, _), scores = self._prompt(example, self.select([example])[0])
        with recorded_calls(self, NOIC) as calls:
            weighed = []
            if isinstance(self.lm, Seq2SeqReader):
                weighed = self.lm.attention(prompt, answer, **self._enriching(batch, [example]))
        found = gate_trace(calls, batch, ["entities", "concepts"][: 1 + ("concepts" in batch)])
        found.prior = scores.prior if scores else []
        found.text += [
            Highlight(doc, max(start - at, 0) + first, end - at + first, weight)
            for at, (doc, first, last) in parts.items()
            for start, end, weight in weighed
            if at < end <= at + last - first
        ]
        # It has no copying mechanism: a word counts as copied if the passages hold it.
        read = " ".join(prompt.passages).casefold()
        found.copied = [(word, float(word.casefold() in read)) for word in answer.split()]
        return found

    def select(self, examples: Sequence[Example], choose: Chooser | None = None) -> list[list[int]]:
        """For each example, the documents to read, in order."""
        choose = choose or self._choose_documents
        if self.settings.selection == "given":
            return [list(range(len(example.documents))) for example in examples]
        if self.retrieves:
            return [*map(choose, examples)]
        return [
            tfidf_order(example.question, [document.content for document in example.documents])[
                : len(choose(example)) if self.selects else None
            ]
            for example in examples
        ]

    def subset(
        self, batch: Batch, examples: Sequence[Example], chosen: list[int]
    ) -> tuple[Batch, Sequence[Example]]:
        if self.needs_graphs and chosen != list(range(len(examples))):
            batch = Batch.from_data_list(batch.index_select(chosen)).to(batch.ptr.device)
        return batch, [examples[i] for i in chosen]

    def _prompt(
        self, example: Example, documents: Sequence[int], weigh: Weigher | None = None
    ) -> tuple[FittedPrompt, Any]:
        guided = self.settings.graph != "none" and not example.candidates
        scores = (weigh or self._weigh)(example, documents) if guided else None
        fitted = fit_prompt(self.lm, example, documents, scores)
        self.counts["prompts_cut"] += fitted.shortened
        return fitted, scores

    def _choose(self, example: Example, reading: Reading, votes: Tensor | None) -> Prediction:
        if reading.scores is None:  # this reader cannot rank, so its words must name a candidate
            similarity = torch.tensor([_similarity(reading.answer, c) for c in example.choices])
            self.counts["replies named no candidate and got the closest"] += int(
                similarity.max() < 1
            )
            scores = _LOG_ODDS_OF_A_MATCH * similarity
        else:
            scores = torch.tensor(reading.scores)
        if votes is not None:
            scores = scores + votes[: len(scores)]
        return Prediction.from_choices(example, scores.softmax(0).tolist())

    def _enriching(self, batch: Batch, examples: Sequence[Example]) -> dict[str, Any]:
        if self.enrichment is None or self.settings.graph not in ("enrich", "both"):
            return {}
        return {"enrich": partial(self.enrichment, batch, examples, self.lm.embed)}

    def _votes(self, batch: Batch, examples: Sequence[Example]) -> dict[int, Tensor]:
        """BAG's weighted log-probabilities, for the examples that have candidates."""
        chosen = _with_candidates(examples)
        if self.bag is None or self.settings.graph == "none" or not chosen:
            return {}
        scores = self.bag.choice_log_probabilities(*self.subset(batch, examples, chosen)).cpu()
        return dict(zip(chosen, self.settings.bag_weight * scores, strict=True))

    def saved_state(self) -> dict[str, Tensor]:
        return {name: weight.detach() for name, weight in self.trained_parameters().items()}

    @classmethod
    def reads_paths(cls, settings: Any) -> bool:
        return settings.graph != "none"


def _similarity(reply: str, choice: str) -> float:
    """Up to 1 for their spelling, and 1 more if the reply holds the choice as whole words."""
    reply = canonical(reply)
    named = re.search(rf"(?<!\w){re.escape(choice)}(?!\w)", reply)
    return bool(named) + SequenceMatcher(None, reply, choice).ratio()


def _with_candidates(examples: Sequence[Example]) -> list[int]:
    return [i for i, example in enumerate(examples) if example.candidates]
