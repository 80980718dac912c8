import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphqa
from graphqa import Document, GraphQAError
from graphqa.answering.pipeline import Pipeline
from graphqa.corpus import vectors
from graphqa.corpus.index import CorpusSettings
from graphqa.corpus.indexing import Files, index_in_memory
from graphqa.corpus.query import Query
from graphqa.corpus.source import Source
from graphqa.corpus.synonyms import TABLE, synonyms, term_similarities
from graphqa.corpus.terms import FLAG_BITS, encode
from graphqa.documents.passage import Passage
from graphqa.runtime.workers import join_workers
from graphqa.training.trained import SHIPPED

QUESTION = "Where did the designer of the Kestrel pump grow up?"


def plain_index(passages):
    files = Files()
    files.add("", passages)
    return index_in_memory(files, CorpusSettings(encoder="none"))


def search(index, question, top_k, retriever="graph"):
    example = graphqa.Example(id="", question=question.encode(errors="replace").decode())
    return Pipeline(join_workers(), retriever).search(Source(index), example, top_k).hits


WORDS = st.lists(st.sampled_from(["pump", "well", "water", "iron", "valve"]), min_size=1)


@given(st.lists(WORDS, min_size=1, max_size=8), WORDS)
def test_bm25_is_the_formula(texts, asked):
    index = plain_index([Passage(" the ".join(words)) for words in texts])
    mean, expected = np.mean([len(words) for words in texts]), np.zeros(len(texts))
    for word in set(asked):
        holders = sum(word in words for words in texts)
        idf = math.log(1 + len(texts) / (holders + 0.5))
        for at, words in enumerate(texts):
            count = words.count(word)
            expected[at] += idf * count / (count + 1.2 * (0.25 + 0.75 * len(words) / mean))
    assert Query(index, " ".join(asked).upper()).bm25 == pytest.approx(expected, rel=1e-4)


def test_quantized_cosines_and_the_shortlist_agree_with_plain_ones(monkeypatch):
    random = np.random.default_rng(0)
    rows = random.normal(size=(30, 100)).repeat(100, 0) + random.normal(size=(3000, 100))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    own = vectors.Vectors.of_codes(np.stack([vectors.quantized(row) for row in rows]))
    assert own.cosines(rows[7], np.arange(3000)) == pytest.approx(rows @ rows[7], abs=0.005)
    exact = own.nearest(rows[7], 10).tolist()
    monkeypatch.setattr(vectors, "EXACT_UP_TO", 0)
    monkeypatch.setattr(vectors, "_SHORTLIST", 200)
    assert own.nearest(rows[7], 10).tolist() == exact


def test_words_are_alike_by_meaning_and_unknown_ones_only_to_themselves():
    tokens = np.array(encode("the spouse married a pump, Zxqv"))
    terms = np.array(encode("spouses zxqv")) >> FLAG_BITS
    spouse, unknown = term_similarities(tokens, terms, synonyms()).T.tolist()
    assert spouse == pytest.approx([0, 1, 0.9, 0, 0, 0, 0])
    assert unknown == [0, 0, 0, 0, 0, 0, 1]


def test_a_search_says_how_each_passage_was_reached(cli, corpus):
    arguments = ["search", "--corpus", corpus, "--question", QUESTION, "--top-k", 2]
    first, second = json.loads(cli(*arguments, "--json").stdout)["passages"]
    assert (first["title"], first["line"], first["reached_from"]) == ("Kestrel pump", 3, None)
    assert Path(second["source"]).name == "ilse.txt"
    assert (second["reached_from"], second["via"]) == (0, "Ilse Marrow")
    assert "reached from 1, over Ilse Marrow" in cli(*arguments).stdout
    baseline = cli(*arguments, "--retriever", "hybrid").stdout
    assert "Kestrel" in baseline
    assert "ilse.txt" not in baseline


def test_a_link_is_an_edge_though_no_word_is_shared(tmp_path):
    (tmp_path / "Kestrel.md").write_text("The Kestrel pump is the work of [[im-1890|our founder]].")
    (tmp_path / "im-1890.md").write_text("# Ilse Marrow\n\nHer childhood was spent in Tromsø.")
    (tmp_path / "Otto.md").write_text("He grew up in Leeds.")
    hits, edges = graphqa.Corpus(tmp_path).passage_graph(QUESTION)
    assert {(hits[a].title, hits[b].title, via) for a, b, via in edges if via == "im-1890"} >= {
        ("Kestrel", "Ilse Marrow", "im-1890")
    }


@pytest.mark.parametrize("retriever", ["graph", "bm25", "dense", "hybrid"])
def test_a_file_of_questions_needs_no_documents(cli, corpus, write_lines, tmp_path, retriever):
    questions = write_lines(
        [
            {"id": "a", "question": "What drains cellars?"},
            {"id": "b", "question": "What drains cellars?", "documents": ["Cellars drain."]},
        ]
    )
    out, options = tmp_path / "found.jsonl", ["--retriever", retriever, "--top-k", 3]
    cli("search", "--corpus", corpus, "--input", questions, "--out", out, *options)
    one, two = map(json.loads, out.read_text().splitlines())
    assert (one["id"], two["id"], one["passages"][0]["title"]) == ("a", "b", "Osprey pump")
    assert one["passages"] == two["passages"]


def test_mistakes_are_named(cli, corpus, tmp_path):
    command = ["search", "--corpus", corpus]
    cli(*command, fails="either --question")
    cli(*command, "--question", " ", fails="is empty")
    cli(*command, "--question", "why " * 100_000, fails="the limit is")
    cli(*command, "--question", "Why?", "--retriever", "grpah", fails="no retriever 'grpah'")
    cli("search", "--corpus", tmp_path / "typo", "--question", "Why?", fails="typo")
    with pytest.raises(GraphQAError, match="no vectors"):
        search(plain_index([Passage("A pump.")]), "Why?", 1, "dense")


ANY_TEXT = st.lists(
    st.sampled_from(
        ["the", "The", "of", "Ada", "Lee", "pump", ".", "(", "\n", "水", "U.S.", "İ", "_"]
    ),
    max_size=12,
).map(" ".join)


@given(
    st.lists(st.tuples(ANY_TEXT, ANY_TEXT, st.integers(0, 1)), min_size=1, max_size=7),
    ANY_TEXT.filter(str.strip) | st.text(min_size=1).filter(str.strip),
    st.integers(1, 9),
)
def test_any_corpus_and_question_give_a_whole_ranking(texts, question, top_k):
    index = plain_index([Passage(text, title, document=n) for text, title, n in texts])
    hits = search(index, question, top_k)
    assert len({hit.number for hit in hits}) == len(hits) <= top_k
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    for rank, hit in enumerate(hits):
        assert 0 <= hit.score <= 1
        assert hit.reached_from is None or hit.reached_from < rank
        if hit.via:
            source = hits[hit.reached_from]
            assert hit.via in " ".join(f"{source.title} {source.text}".split())


def test_more_passages_than_the_graph_holds_are_still_given():
    index = plain_index([Passage(f"Pump {n} is old.", document=n) for n in range(120)])
    hits = search(index, "Which pump is old?", 100)
    assert len({hit.number for hit in hits}) == 100


def test_a_hub_does_not_drown_the_chain():
    crowd = [Passage(f"Lake {n} lies in Norway.", document=n + 2) for n in range(5000)]
    chain = [
        Passage("The Kestrel pump of Norway was designed by Ilse Marrow.", "Kestrel pump"),
        Passage("Ilse Marrow spent her childhood in Norway.", document=1),
    ]
    hits = search(plain_index([*crowd, *chain]), QUESTION, 2)
    assert [hit.number for hit in hits] == [5000, 5001]


def test_strings_and_documents_are_searched_like_files():
    texts = ["Leeds is a city.", Document(title="Tarn", text="It has a mill.")]
    (hit,) = graphqa.Corpus(texts=texts).search("What does Tarn have?", top_k=1)
    assert (hit.source, hit.title) == ("texts[1]", "Tarn")


def test_the_shipped_retriever_beats_the_baseline_on_questions_it_never_saw(
    data, write_lines, tmp_path
):
    examples = list(graphqa.read_examples(data / "2wiki/dev.json.gz"))[:40]
    texts = list({document: None for example in examples for document in example.documents})
    graphqa.index_documents(write_lines(text.model_dump() for text in texts), tmp_path / "corpus")
    hybrid, graph = graphqa.compare(["hybrid", "graph"], examples, corpus=tmp_path / "corpus")[
        "runs"
    ]
    assert graph["score"] > max(93, hybrid["score"] + 10)
    assert sum(file.stat().st_size for file in [TABLE, *SHIPPED["graph"].iterdir()]) < 2_000_000
