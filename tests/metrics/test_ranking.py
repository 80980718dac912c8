import random

import pytest
import pytrec_eval

from graphqa.datasets.leaderboards import write_trec_run
from graphqa.metrics import ranking_scores

MEASURES = {
    "recall_2": "recall_at_2",
    "recall_5": "recall_at_5",
    "recall_10": "recall_at_10",
    "ndcg_cut_10": "ndcg_at_10",
    "recip_rank": "mrr",
}


def test_trec_eval_gives_the_same_scores_to_the_run_that_is_written(tmp_path):
    generator, ids = random.Random(0), [f"d{n}" for n in range(30)]
    qrels, rankings = {}, {}
    for question in map(str, range(200)):
        judged = generator.sample(ids, generator.randint(1, 14))
        qrels[question] = {id: generator.randint(0, 3) for id in judged} | {judged[0]: 1}
        hits = generator.sample(ids, generator.randint(1, 15))
        # Ties, and gaps that single precision cannot hold, must keep their order too.
        scores = (generator.choice([-3, 0, 1, 1 + 1e-12, 7.25]) for _ in hits)
        rankings[question] = list(zip(hits, sorted(scores, reverse=True), strict=True))
    write_trec_run(tmp_path / "run.trec", rankings.items())
    run = pytrec_eval.parse_run((tmp_path / "run.trec").read_text().splitlines())
    asked = {"recall.2,5,10", "ndcg_cut.10", "recip_rank"}
    theirs = pytrec_eval.RelevanceEvaluator(qrels, asked).evaluate(run)
    for question, hits in rankings.items():
        grades = {id: grade for id, grade in qrels[question].items() if grade}
        ours = ranking_scores([{id} & grades.keys() for id, _ in hits], grades)
        expected = {name: 100 * theirs[question][measure] for measure, name in MEASURES.items()}
        assert ours == pytest.approx(expected)


def test_a_passage_that_was_cut_counts_once_and_a_hit_may_hold_two():
    grades = {"a": 1, "b": 2}
    assert set(ranking_scores([["a", "b"]], grades).values()) == {100}
    assert ranking_scores([["a"], ["a"], ["a"]], grades) == ranking_scores([["a"]], grades)
    assert set(ranking_scores([], grades).values()) == {0}


def test_a_run_has_six_columns_whatever_its_ids(tmp_path):
    hits = [("my notes.md:3", 2.0), ("my notes.md:3", 1.5), ("a\tb\nc", 1.0)]
    write_trec_run(tmp_path / "run.trec", [("q 1", hits)], tag="my run")
    assert (tmp_path / "run.trec").read_text().splitlines() == [
        "q%201 Q0 my%20notes.md:3 1 2.0 my%20run",
        "q%201 Q0 a%09b%0Ac 2 1.0 my%20run",
    ]
