import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphqa

WORDS = st.lists(st.sampled_from(["oil", "the", "valve", "of", "pump"]), min_size=1, max_size=9)


def column(graph, name):
    return graph.feature(name)[graph.passage.argsort()].tolist()


def edges(graph, name):
    chosen = graph.edge_type == graph.feature_names["edge_type"].index(name)
    return {*map(tuple, graph.passage[graph.edge_index[:, chosen]].T.tolist())}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(WORDS, WORDS)
def test_the_longest_phrase_is_that_of_a_plain_search(question, text):
    graph = graphqa.Corpus(texts=[" ".join(text)]).graph(" ".join(question))
    longest = max(
        end - start
        for end in range(len(question) + 1)
        for start in range(end + 1)
        if start == end or f" {' '.join(question[start:end])} " in f" {' '.join(text)} "
    )
    assert (2 * graph.feature("phrase_longest")).expm1().item() == pytest.approx(longest, abs=1e-3)


def test_words_in_one_sentence_count_for_more_than_words_apart():
    together = "The valve leaks oil. Bees make honey. Larks sing early."
    apart = "The valve makes honey. Bees leak early. Larks sing oil."
    graph = graphqa.Corpus(texts=[together, apart]).graph("valve leaks oil")
    first, second = column(graph, "sentence_best")
    assert first == pytest.approx(1, abs=0.01)
    assert second < 0.6


def test_records_that_share_a_field_are_siblings_and_alike_ones_are_similar(tmp_path):
    texts = ["Cats purr.", "Taxes are due.", "Rents rose.", "Kittens meow.", "Banks lend money."]
    records = [{"text": text, "book": book} for text, book in zip(texts, "aabcc", strict=True)]
    (tmp_path / "records.jsonl").write_text("\n".join(map(json.dumps, records)))
    graph = graphqa.Corpus(tmp_path / "records.jsonl").graph("What do cats do?")
    assert edges(graph, "siblings") == {(0, 1), (1, 0), (3, 4), (4, 3)}
    assert {(0, 3), (3, 0)} <= edges(graph, "similar")
    assert len(edges(graph, "similar")) == 2 * len(texts)


def test_a_passage_knows_what_the_rest_of_its_document_holds(tmp_path):
    (tmp_path / "a.md").write_text("# One\n\n## Fault\n\nIt leaks.\n\n## Part\n\nA valve.\n")
    (tmp_path / "b.md").write_text("# Two\n\nIt leaks often.\n")
    held = column(graphqa.Corpus(tmp_path).graph("valve leaks"), "document_terms")
    assert held[:2] == pytest.approx([1, 1])
    assert held[2] < 0.5
