"""What each part of the evidence network is worth to the reader: `python -m benchmarks.steering`.

The variants of a question share its prompt and one pass of the encoder, and are decoded together.
Comparisons are left out, since they are read apart, by prompts that are not steered.
"""

import argparse
import time
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from transformers import DynamicCache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from benchmarks.answers import POOLED, corpus
from benchmarks.common import WORK, conceptnet_index, kept, paired_interval, print_table
from benchmarks.evidence_data import shuffled
from benchmarks.train_evidence import question_file, trained
from graphqa import Corpus, Example, Reading, Run, read_examples
from graphqa.answering.evidence import EvidenceScorer, EvidenceScores
from graphqa.answering.retrievers import chain_to_read
from graphqa.cli.allocator import keep_freed_memory
from graphqa.graphs.evidence_words import terms_of
from graphqa.metrics import example_scores
from graphqa.nn import steered
from graphqa.readers.base import Prompt
from graphqa.readers.prompts import bias_of, fit_prompt

SEEDS, STRENGTHS = (0, 1, 2), (0, 0.25, 0.5, 0.75)
LONGEST_ANSWER = 32


@cache
def reader():
    return Run.load("pretrained").model.lm


def encoded(prompt: Prompt) -> torch.Tensor:
    path = WORK / "encoded" / kept("states", reader().settings.model, prompt.text).name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        save_file({"states": reader().encode([prompt])[0].contiguous()}, path)
    return load_file(path)["states"]


@torch.no_grad()
def readings(prompt: Prompt, biases: Sequence[np.ndarray]) -> list[Reading]:
    """What Flan-T5 answers with each bias, which is scaled already."""
    lm, states = reader(), encoded(prompt)
    tokens = lm.tokenizer(prompt.text, return_offsets_mapping=True, verbose=False)
    starts, ends = np.array(tokens["offset_mapping"]).T
    bias = torch.tensor(np.stack(biases)[:, ends - 1] * (starts < ends), dtype=torch.float)
    projections = [
        (attention.k(states), attention.v(states))
        for attention in (block.layer[1].EncDecAttention for block in lm.model.decoder.block)
    ]
    heads, end = lm.model.config.num_heads, lm.tokenizer.eos_token_id
    shared = DynamicCache(
        [[x.unflatten(2, (heads, -1)).transpose(1, 2) for x in pair] for pair in projections]
    )
    cache = EncoderDecoderCache(DynamicCache(), shared)
    written, likelihoods = torch.zeros(len(bias), 1, dtype=torch.long), torch.zeros(len(bias))
    rows, done = torch.arange(len(bias)), {}
    while len(rows):
        for layer in shared.layers:
            layer.keys, layer.values = (
                x[:1].expand(len(rows), -1, -1, -1) for x in (layer.keys, layer.values)
            )
        context = BaseModelOutput(last_hidden_state=states.expand(len(rows), -1, -1))
        with steered(lm.model, bias[rows]):
            step = lm.model(encoder_outputs=context, decoder_input_ids=written[:, -1:], cache=cache)
        best, ids = step.logits.log_softmax(2).max(2)
        written, likelihoods = (
            torch.cat([written, ids], 1),
            likelihoods.index_add(0, rows, best[:, 0]),
        )
        going = (written[:, -1] != end) & (written.size(1) <= LONGEST_ANSWER)
        done |= zip(rows[~going].tolist(), written[~going, 1:].tolist(), strict=True)
        cache.self_attention_cache.batch_select_indices(going.nonzero()[:, 0])
        rows, written = rows[going], written[going]
    return [
        Reading(lm.restore(prompt.text, done[row][:-1]), None, probability, done[row][-1] != end)
        for row, probability in enumerate(likelihoods.exp().tolist())
    ]


def scores_with(example: Example, prompt: Prompt, biases: Sequence[np.ndarray]) -> list[float]:
    answers = [reading.answer for reading in readings(prompt, biases)]
    return example_scores(answers, [example] * len(answers))


def guided(example: Example, weigh: EvidenceScorer) -> Prompt:
    return fit_prompt(reader(), example, range(len(example.documents)), weigh(example)).prompt


def without_comparisons(examples: Sequence[Example]) -> list[Example]:
    return [example for example in examples if "comparison" not in example.question_type]


def held_out(kind: str) -> list[Example]:
    examples = read_examples(question_file("held"), format="chains")
    return without_comparisons([e for e in examples if e.id.startswith(kind)])


def strength_rows(count: int):
    weigh, by_set = EvidenceScorer(), {}
    for kind in (*POOLED, "squad", "narrativeqa"):
        by_set[kind] = []
        for example in held_out(kind)[: count if kind in POOLED else count // 2]:
            prompt = guided(example, weigh)
            by_set[kind].append(scores_with(example, prompt, [s * prompt.bias for s in STRENGTHS]))
    by_set["all"] = np.vstack(list(by_set.values()))
    for name, scores in by_set.items():
        yield name, len(scores), *(f"{mean:.1f}" for mean in np.mean(scores, axis=0))


@cache
def variants() -> dict[str, list[EvidenceScorer]]:
    runs = [*map(trained, SEEDS)]
    return {
        "shipped": [EvidenceScorer()],
        "with edges": [EvidenceScorer(run) for run in runs],
        "no edges": [EvidenceScorer(trained(seed, edges=False)) for seed in SEEDS],
        "with ConceptNet": [EvidenceScorer(run, conceptnet_index()) for run in runs],
    }


def guides_of(example: Example) -> list[EvidenceScores]:
    """One for each seed of each variant."""
    blind, documents = example.without_gold(), range(len(example.documents))
    plain, *_, joined = (scorers[0].run.builder for scorers in variants().values())
    graphs = [plain.graph(blind)] * 3 + [joined.graph(blind)]
    return [
        EvidenceScores(scorer.run.model, graph, blind, documents)
        for graph, scorers in zip(graphs, variants().values(), strict=True)
        for scorer in scorers
    ]


def reader_scores(example: Example) -> list[float]:
    """With no prior, and then with each guide. The shipped network cuts the prompt for all."""
    guides, strength = guides_of(example), reader().settings.steering
    every = range(len(example.documents))
    prompt, parts, _ = fit_prompt(reader(), example.without_gold(), every, guides[0])
    biases = [strength * bias_of(guide, parts, len(prompt.text)) for guide in guides]
    return scores_with(example, prompt, [0 * prompt.bias, *biases])


def shared_words(example: Example) -> float:
    """The share of the question's words that its gold passages hold."""
    gold = [example.documents[doc] for doc in example.supporting] or example.documents
    asked = set(terms_of(example.question, stop_words=False))
    return len(asked & {*terms_of(" ".join(own.content for own in gold))}) / max(len(asked), 1)


def ablation_row(name: str, scores: np.ndarray) -> tuple:
    parts = np.split(scores.T, [1, *range(2, scores.shape[1], len(SEEDS))])
    plain, shipped, full, edgeless, with_paths = parts
    pairs = (shipped, plain), (full, edgeless), (with_paths, full)
    means = (f"{part.mean():.1f}" for part in parts)
    return name, len(scores), *means, *(paired_interval(*pair) for pair in pairs)


def ablation_rows(sets: dict[str, Sequence[Example]], shared: Sequence[float]):
    found = []
    for name, examples in sets.items():
        found.append(np.array([*map(reader_scores, examples)]))
        yield ablation_row(name, found[-1])
    if len(sets) > 1:
        yield ablation_row("all", np.vstack(found))
    yield ablation_row("few shared words", np.vstack(found)[shared <= np.quantile(shared, 0.25)])


def with_chain(example: Example, passages: Corpus) -> Example:
    hits = chain_to_read(passages.search(example.question))
    return example.with_documents([hit.document for hit in hits])


def pooled_rows(count: int):
    sets, shared = {}, []
    for name, file in POOLED.items():
        examples = without_comparisons(shuffled(f"pooled/{file}.json.gz")[:count])
        passages = Corpus(corpus(name))
        sets[name] = [with_chain(example, passages) for example in examples]
        shared += map(shared_words, examples)
    return ablation_rows(sets, shared)


def story_rows(count: int):
    examples = shuffled("narrativeqa", "valid")[:count]
    return ablation_rows({"narrativeqa": examples}, [*map(shared_words, examples)])


def time_rows(count: int):
    """One question at a time, and each passage is new to the embedder."""
    warming, *examples = [e for kind in POOLED for e in held_out(kind)[: count // len(POOLED) + 1]]
    weigh, seconds = EvidenceScorer(), []
    reader().read([guided(warming, weigh)])
    for example in examples[:count]:
        times = [time.process_time()]
        reader().read([fit_prompt(reader(), example, range(len(example.documents))).prompt])
        times.append(time.process_time())
        prompt = guided(example, weigh)
        times.append(time.process_time())
        reader().read([prompt])
        seconds.append(np.diff([*times, time.process_time()]))
    plain, *parts = means = 1000 * np.mean(seconds, axis=0)
    yield "held out", len(seconds), *(f"{mean:.0f}" for mean in means), f"{sum(parts) / plain:.2f}"


ABLATIONS = ["no prior", "shipped", "with edges", "no edges", "with ConceptNet"]
ABLATIONS += ["gain of shipped", "share of the edges", "gain of ConceptNet"]
TABLES = {
    "strength": ("Held-out training questions", [*map(str, STRENGTHS)], strength_rows),
    "pooled": ("Answer F1 over the pooled corpora", ABLATIONS, pooled_rows),
    "stories": ("ROUGE-L on NarrativeQA's valid", ABLATIONS, story_rows),
    "time": ("Milliseconds", ["plain reader", "graph", "steered reader", "ratio"], time_rows),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=", ".join(TABLES))
    parser.add_argument("--questions", type=int, default=60, help="of each set")
    options = parser.parse_args()
    keep_freed_memory()
    for title, columns, rows in map(TABLES.get, options.tables or TABLES):
        print_table(title, ["set", "questions", *columns], rows(options.questions))
