"""How often a word of the answer is on a selected path, for each strategy and match."""

import argparse
import re
from collections.abc import Iterator, Sequence
from itertools import groupby, product
from typing import get_args

import numpy as np
from torch_geometric.data import Data

from benchmarks.common import conceptnet_index, paired_interval, print_table
from benchmarks.paths import STORIES
from graphqa import ConceptNet
from graphqa.datasets import read_examples
from graphqa.example import Example
from graphqa.knowledge.linking import Match
from graphqa.knowledge.paths import Strategy
from graphqa.text.inflection import base_forms
from graphqa.text.tokens import stop_words, tokenize

MODEL_TAKES = 40

Paths = list[set[str]]  # the words on each of a question's paths


def words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]{2,}", text.lower())) - stop_words()


def new_words(answers: Sequence[str], question: str) -> set[str]:
    """Every path holds a word of the question, so those do not count, in any inflection."""
    asked = {form for word in words(question) for form in (word, *base_forms(word))}
    return {w for w in words(" ".join(answers)) if asked.isdisjoint((w, *base_forms(w)))}


def words_on_paths(data: Data, story: str) -> Paths:
    """A concept stands for the words of its name, and for those at its places in the story."""
    of_node = [words(name) for name in data.concepts]
    places = zip(data.place_index.tolist(), data.place_characters.tolist(), strict=True)
    for node, written in {(node, story[start:end]) for node, (start, end) in places}:
        of_node[node] |= words(written)
    paths = data.path_index.T[:MODEL_TAKES].tolist()
    return [set().union(*(of_node[node] for node in path)) for path in paths]


def select(stories: Sequence[Sequence[Example]], strategy: str, match: str) -> Iterator[Paths]:
    groups = [
        ([tokenize(e.question) for e in story], [tokenize(story[0].documents[0].content)])
        for story in stories
    ]
    conceptnet = ConceptNet.load(conceptnet_index())
    subgraphs = conceptnet.subgraphs(groups, match=match, strategy=strategy)
    for (_, [context]), of_story in zip(groups, subgraphs, strict=True):
        yield from (words_on_paths(data, context.text) for data in of_story)


def hits(selected: Sequence[Paths], answers: Sequence[set[str]], counts: np.ndarray) -> np.ndarray:
    """100 for each question with a word of its answer on its first `count` paths, else 0."""
    rows = zip(selected, answers, counts, strict=True)
    return np.array([100 * any(answer & path for path in paths[:n]) for paths, answer, n in rows])


def report(split: str) -> None:
    examples = read_examples(STORIES, split=split)
    stories = [list(story) for _, story in groupby(examples, lambda e: e.documents)]
    answers = [new_words(e.answers, e.question) for story in stories for e in story]
    # What is found of the answer to another question on the story is found by luck.
    decoys = [
        new_words(story[number - len(story) // 2].answers, e.question)
        for story in stories
        for number, e in enumerate(story)
    ]
    selected = {
        key: list(select(stories, *key)) for key in product(get_args(Strategy), get_args(Match))
    }
    counts = {key: np.array([len(paths) for paths in found]) for key, found in selected.items()}
    fewest = np.min(list(counts.values()), axis=0)

    def row(key: tuple[str, str]) -> list[str]:
        figures = [
            hits(selected[key], answers, fewest),
            hits(selected[key], answers, counts[key]),
            hits(selected[key], decoys, counts[key]),
            counts[key],
            [len(set().union(*paths)) for paths in selected[key]],
            100 * (counts[key] == 0),
        ]
        return [*key, *(f"{np.mean(figure):.1f}" for figure in figures)]

    print_table(
        f"NarrativeQA {split}, {len(answers):,} questions; equal is {fewest.mean():.1f} paths",
        [
            *("strategy", "match", "% found, equal paths", f"% found, first {MODEL_TAKES}"),
            *("% of another answer", "paths", "words", "% with no path"),
        ],
        map(row, selected),
    )

    def gain(key: tuple[str, str], rival: tuple[str, str]) -> list[str]:
        equal = np.minimum(counts[key], counts[rival])
        interval = paired_interval(*(hits(selected[k], answers, equal) for k in (key, rival)))
        return [" ".join(key), " ".join(rival), f"{equal.mean():.1f}", interval]

    rivals = [("paths", "phrase"), ("single-hop", "exact"), ("random", "exact")]
    print_table(
        "Pairs, both cut to the fewer paths on each question",
        ["setting", "against", "paths", "points gained (95% interval)"],
        (gain(rival, ("paths", "exact")) for rival in rivals),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", default="valid")
    report(parser.parse_args().split)
