import pytest

from graphqa import Document, Example, Prediction
from graphqa.metrics import example_scores, main_metric, score, score_predictions

DOCUMENTS = tuple(Document(title=title, text="") for title in "ABCA")


def gold(format, *answers, **fields):
    facts = {"supporting": (0, 1), "supporting_facts": ((0, 0), (1, 0), (1, 1))}
    return Example(
        id="q", question="?", documents=DOCUMENTS, format=format, answers=answers, **facts | fields
    )


def test_hotpotqas_joint_score_multiplies_precisions_and_recalls():
    prediction = Prediction("q", "red fox", sentences=((0, 0), (3, 0), (2, 0)))  # A twice, and C
    scores = score_predictions([prediction], [gold("hotpotqa", "fox")])
    precision, recall = 1 / 2 * 1 / 2, 1 * 1 / 3
    joint = 200 * precision * recall / (precision + recall)
    expected = {"f1": 200 / 3, "sp_f1": 40, "joint_f1": joint, "examples": 1}
    assert scores == pytest.approx(expected | {"exact_match": 0, "sp_em": 0, "joint_em": 0})


def test_a_prediction_without_sentences_earns_nothing_beside_others():
    example = gold("hotpotqa", "yes", question_type="comparison")
    whole = Prediction("q", "yes", sentences=example.supporting_facts)
    scores = score_predictions([whole, Prediction("q", "yes")], [example] * 2)
    assert scores["joint_em"] == scores["sp_f1"] == scores["by_type"]["comparison"]["sp_em"] == 50
    assert score_predictions([Prediction("q", "yes")], [example]) == score(["yes"], [example])


def test_2wikis_joint_score_takes_the_best_precision_and_recall_apart_and_needs_triples():
    example = gold("2wiki", "red", "big red old fox", supporting_triples=[(["A"], "in", ["B"])])
    fields = {"id": "q", "answer": "red fox", "sentences": example.supporting_facts}
    assert "joint_f1" not in score_predictions([Prediction(**fields)], [example])
    triples = (("a", "in", "B."), ("B", "in", "A"))
    scores = score_predictions([Prediction(**fields, triples=triples)], [example])
    assert [scores["f1"], scores["evi_f1"], scores["joint_f1"]] == pytest.approx([200 / 3] * 3)


@pytest.mark.parametrize(
    ("fields", "supporting", "expected"),
    [
        ({"evidence": (0, 2)}, (0, 1), 50),
        ({"evidence": (0, 2), "sentences": ((0, 0), (0, 1), (1, 0))}, (0, 1), 100),
        ({"evidence": ()}, (0, 1), 0),
        ({"evidence": ()}, (), 100),
    ],
)
def test_musiques_support_score(fields, supporting, expected):
    example = gold("musique", "x", supporting=supporting)
    assert score_predictions([Prediction("q", "", **fields)], [example])["support_f1"] == expected


@pytest.mark.parametrize("format", ["metaqa", "plain"])
def test_sets_of_entities_are_compared_by_whole_names(format):
    predictions = [Prediction("q", "up", answers=("up", "Tarn")), Prediction("q", "", answers=())]
    examples = [gold(format, "Up", "Old Tarn")] * 2
    assert score_predictions(predictions, examples) == {"examples": 2, "hits_at_1": 50, "f1": 25}


def test_metaqa_is_judged_by_its_top_answer():
    examples = [gold("metaqa", "Up", "Old Tarn")] * 2
    assert main_metric(examples[0]) == "hits_at_1"
    assert example_scores(["Old Tarn", "Tarn"], examples) == [100, 0]


@pytest.mark.parametrize("format", ["hotpotqa", "metaqa", "narrativeqa", "plain"])
def test_accents_are_composed(format):
    assert example_scores(["Zoe\u0308"], [gold(format, "Zoë")]) == [100]
