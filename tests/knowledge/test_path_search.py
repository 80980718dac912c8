"""The compiled search against the plain definition, and both against a worked example."""

import random
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.plain_paths import PlainGraph, grow, select_paths
from graphqa.datasets import read_examples
from graphqa.knowledge import path_search as search
from graphqa.knowledge.conceptnet import index_conceptnet
from graphqa.knowledge.linking import NameTable
from graphqa.knowledge.naming import Triple
from graphqa.knowledge.path_search import build_neighbourhood
from graphqa.knowledge.paths import LinkedContext
from graphqa.knowledge.triples import read_triples
from graphqa.text.tokens import tokenize


def plain_graph(rows):
    return PlainGraph(Triple(head, relation, *rest) for relation, head, *rest in rows)


def assert_same_paths(fast, plain, question, context):
    expected = select_paths(plain, tokenize(question).words, tokenize(context).words)
    paths = fast.paths(question, context)
    assert [path[:2] for path in paths] == [path[:2] for path in expected]
    assert [path.score for path in paths] == pytest.approx([p.score for p in expected], rel=1e-9)
    return paths


def skewed_triples(generator, words, count):
    chances = [1 / (rank + 1) for rank in range(len(words))]
    return [
        (generator.choice("ABC"), *generator.choices(words, chances, k=2), generator.randint(1, 2))
        for _ in range(count)
    ]


def test_the_plain_tree_has_the_scores_worked_out_by_hand(family_triples, story):
    graph = plain_graph(family_triples)
    assert (len(graph.m), graph.walks_2, graph.walks_3) == (9, 78, 250)
    frequency = {word: count / 17 for word, count in Counter(story.split()).items()}
    tree = grow(graph, frequency, ("lady",))
    for route, scores in {
        "church": (0.3267, 0.3267),
        "house": (0.3267, 2.3267),
        "mother": (0.3465, 2.1276),
        "mother daughter family": (0.2991, 0.7991),
        "mother daughter girl": (0.3755, 0.3755),
        "mother daughter offspring": (0.3253, 1.3253),
    }.items():
        node = tree
        for concept in route.split():
            [node] = (child for child in node.children if child.path[-1] == concept)
        assert (node.n_score, node.c_score) == pytest.approx(scores, abs=5e-5)


def test_the_worked_example(family, family_triples, story):
    paths = assert_same_paths(family, plain_graph(family_triples), "Who is the Lady?", story)
    assert [" ".join(path.concepts) for path in paths] == [
        "lady house mother daughter",
        "lady mother house family child",
        "lady mother house family daughter",
        "lady mother daughter offspring child",
        "lady mother daughter family child",
        "lady mother daughter family house",
    ]
    assert paths[0].relations == ("RelatedTo", "RelatedTo_reverse", "Antonym")


def test_roots_take_turns_in_the_order_asked(family, story):
    roots = [path.concepts[0] for path in family.paths("lady, girl or lady?", story)]
    assert roots[:4] == ["lady", "girl", "lady", "girl"]
    assert roots.count("lady") == 6


@given(seed=st.integers(0, 10**6), size=st.integers(5, 40), density=st.integers(1, 8))
def test_random_graphs(indexed, seed, size, density):
    generator = random.Random(seed)
    words = ["the", "émile", "zoë", "日本", *(f"w{number}x" for number in range(size))]
    generator.shuffle(words)
    rows = skewed_triples(generator, words, size * density)
    fast, plain = indexed(rows), plain_graph(rows)
    for _ in range(3):
        context = generator.choices([*words, "unknown"], k=generator.randint(0, 30))
        assert_same_paths(fast, plain, " ".join(generator.sample(words, 3)), " ".join(context))


@pytest.mark.parametrize("seed", range(2))
def test_graphs_with_hubs_which_the_search_leaves_unopened(indexed, seed):
    generator = random.Random(seed)
    words = [f"w{number}x" for number in range(2000)]
    rows = skewed_triples(generator, words, 6000)
    context = " ".join(words[:4] + generator.choices(words[:300], k=60))
    question = " ".join(generator.sample(words[:40], 3))
    assert assert_same_paths(indexed(rows), plain_graph(rows), question, context)


def test_a_well_connected_branch_wins_through_two_strong_children(indexed):
    """`wide` has more children than its rivals, so only an honest cap on its score opens it."""
    rows = [("R", "root", "gate"), *(("R", "gate", c3) for c3 in ("slim", "thin", "wide"))]
    for c3, children in {"slim": 6, "thin": 6, "wide": 9}.items():
        for c4 in (f"{c3}{number}x" for number in range(children)):
            strong = c4 in ("wide0x", "wide1x")
            rows += [(f"R{number}", c3, c4) for number in range(20 if strong else 1)]
            rows += [("R", c4, "goal")]
            if c3 == "wide" and not strong:
                rows += [("R", c4, f"{c4}{number}x") for number in range(100)]
    fast, plain = indexed(rows), plain_graph(rows)
    paths = assert_same_paths(fast, plain, "root", "gate slim thin wide goal")
    assert "wide" in {path.concepts[2] for path in paths}


def test_the_cap_on_siblings_bounds_their_real_scores(indexed):
    words = [f"w{number}x" for number in range(300)]
    rows = skewed_triples(random.Random(0), words, 1500)
    arrays = indexed(rows).index.arrays
    context = LinkedContext(
        arrays, NameTable(*arrays[:3]), [tokenize(" ".join(words[:8]))], "exact"
    )
    tree = grow(plain_graph(rows), dict.fromkeys(words[:8], 1 / 8), (words[9],))
    siblings = [[c4.n_score for c4 in c3.children] for c2 in tree.children for c3 in c2.children]
    largest = max(max(scores) / min(scores) for scores in siblings)
    assert 1 < largest <= search._largest_advantage(arrays, context.near)


def test_frequencies_too_close_for_nine_decimals_tie_by_name(indexed):
    chain = [("R", "a0", "b0"), ("R", "b0", "c0"), ("R", "c0", "d0")]
    arrays = indexed(chain + [("R", "d0", f"e{number}") for number in range(4)]).index.arrays
    b, c, e0, e1, e2, e3 = 1, 2, 4, 5, 6, 7
    mentioned = np.array([b, c, e0, e1, e2, e2, e3, e3])
    for tokens, ends in [(10, {e2, e3}), (10**11, {e0, e1})]:
        near = build_neighbourhood(arrays, np.array([], int), mentioned, tokens)
        assert {path.concepts[-1] for path in search.search(arrays, near, 0)} == ends


def test_real_stories(data, tmp_path):
    triples = data / "conceptnet" / "english-partial.tsv.gz"
    # Every fourth triple keeps the skew of the degrees, and the plain search within seconds.
    rows = list(islice(read_triples(triples, Counter(), conceptnet=True), 0, None, 4))
    (tmp_path / "part.tsv").write_text("".join("\t".join(row[:3]) + "\n" for row in rows), "utf-8")
    fast, plain = index_conceptnet(tmp_path / "part.tsv", tmp_path / "index"), PlainGraph(rows)
    examples = islice(read_examples(data / "narrativeqa", split="valid"), 0, 600, 30)
    paths = [assert_same_paths(fast, plain, e.question, e.documents[0].content) for e in examples]
    assert sum(map(len, paths)) > 50


def test_single_hops_go_to_the_most_frequent_neighbours(family, story):
    paths = family.paths("who is the lady", story, strategy="single-hop")
    assert [path.concepts for path in paths] == [("lady", c) for c in ("mother", "church", "house")]
    assert [path.score for path in paths] == pytest.approx([0.3465, 0.3267, 0.3267], abs=5e-5)


def test_random_steps_are_real_grounded_and_repeatable(indexed):
    words = ["the", *(f"w{number}x" for number in range(200))]
    rows = skewed_triples(random.Random(0), words, 1000)
    graph, plain, context = indexed(rows), plain_graph(rows), " ".join(words[:20])
    paths = graph.paths("w30x", context, strategy="random")
    assert len(set(paths)) == 16
    for (source, target), [relation], _ in paths:
        assert source in words[1:20] and target != "the"
        assert relation == plain.label(source, target)
    assert paths == indexed(rows[::-1]).paths("w30x", context, strategy="random")
    assert paths != graph.paths("w31x", context, strategy="random")
