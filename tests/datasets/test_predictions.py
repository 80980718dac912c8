"""Files of predictions as people write them, and the leaderboards' own."""

import csv
import json

import pytest

from graphqa import GraphQAError, Prediction, read_examples, score
from graphqa.datasets.leaderboards import write_leaderboard
from graphqa.metrics import score_predictions

GOLD = {"h0": "Tärn, Oss", "h1": "1931", "h2": "Odo"}
GUESSES = [("h2", "wrong"), ("h0", "Tärn, Oss"), ("h1", "1931")]  # two of three, in another order
IN_ORDER = [answer for _, answer in sorted(GUESSES)]
CONTEXT = [["A", ["One.", " Two."]], ["B", ["Three."]]]
HOTPOT = [
    {"_id": id, "question": f"{id}?", "answer": answer, "context": CONTEXT}
    | {"supporting_facts": [["A", 1], ["B", 0]]}
    for id, answer in GOLD.items()
]
TWO_WIKI = [
    row | {"evidences": [["A", "in", "B"]], "evidences_id": [["Q1", "in", "Q2"]], "answer_id": "Q2"}
    for row in HOTPOT
]
PARAGRAPHS = [{"idx": n, "title": "", "text": "x", "is_supporting": n > 0} for n in (2, 0, 1)]
MUSIQUE = [
    {"id": id, "question": "?", "answer": a, "paragraphs": PARAGRAPHS} for id, a in GOLD.items()
]
CHOICES = [
    {"id": id, "question": "?", "choices": {"label": labels, "text": ["x", "y"]}, "answerKey": key}
    for id, labels, key in [("c0", ["A", "B"], "B"), ("c1", ["1", "2"], "1")]
]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def table(row, header=""):
    return header + "".join(row.format(id=id, a=a, gold=GOLD[id]) + "\n" for id, a in GUESSES)


@pytest.fixture
def scored(tmp_path):
    def scored(content, gold=HOTPOT, name="guesses.txt", **arguments):
        (tmp_path / "gold.jsonl").write_text(gold if isinstance(gold, str) else lines(gold))
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return score(tmp_path / name, tmp_path / "gold.jsonl", **arguments)

    return scored


LAYOUTS = {
    **{
        key: lines({key: id, "answer": a} for id, a in GUESSES)
        for key in ("id", "_id", "qid", "Question ID", "uid", "name")
    },
    **{
        key: lines({"id": id, "answer": GOLD[id], key: a} for id, a in GUESSES)
        for key in ("predicted_answer", "prediction", "pred", "predictedAnswer")
    },
    "row numbers as id": lines(
        {"id": n, "qid": i, "answer": a} for n, (i, a) in enumerate(GUESSES)
    ),
    "gold list": lines({"id": id, "answer": a, "answers": [GOLD[id]]} for id, a in GUESSES),
    "response": lines({"id": id, "gold": GOLD[id], "response": a} for id, a in GUESSES),
    "raw response": lines({"id": id, "answer": a, "response": "I think"} for id, a in GUESSES),
    "flashrag": json.dumps([{"id": id, "output": {"pred": a}} for id, a in GUESSES], indent=1),
    "by question": lines({"question": f"{id}?", "answer": a} for id, a in GUESSES),
    "by index": lines({"index": int(id[1]), "answer": a} for id, a in GUESSES),
    "mapping": json.dumps(dict(GUESSES), indent=1),
    "mapping of objects": json.dumps({id: {"answer": [a]} for id, a in GUESSES}),
    "a mapping a line": lines({id: a} for id, a in GUESSES),
    "wrapped": json.dumps({"model": "m", "predictions": dict(GUESSES)}),
    "pairs": json.dumps(GUESSES),
    "list": json.dumps(["Tärn, Oss", 1931, None]),
    "lines": "\n".join(IN_ORDER),
    "decomposed": "\n".join(IN_ORDER).replace("ä", "a\u0308"),
    "an empty answer": "\n".join(IN_ORDER[:2]) + "\n\n",
    "one column": "\n".join(["Prediction", *IN_ORDER]),
    "unquoted commas": table("{id},{a}"),
    "quoted": table('"{id}","{a}"'),
    "tabs": table("{id}\t{a}"),
    "spaces": table("{id}: {a}"),
    "id last": table("{a}\t{id}"),
    "header": table('{id},"{a}"', "id,answer\n"),
    "spreadsheet": table("{gold};{a};{id};\r", "\ufeffMy run;;;\n\nAnswer;Predicted answer;ID;\n"),
    "utf-16": table("{id}\t{a}").encode("utf-16"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_score(scored, layout):
    assert scored(LAYOUTS[layout])["exact_match"] == pytest.approx(200 / 3)


def test_an_encoding_serves_whichever_file_needs_it(scored):
    gold = json.dumps(HOTPOT, ensure_ascii=False)
    content = "\n".join(GOLD.values()).encode("cp1252")
    assert scored(content, gold, encoding="cp1252")["exact_match"] == 100


def test_an_answer_that_looks_like_a_header_is_an_answer(scored):
    content = table("{id},{a}").replace("wrong", "result")
    assert scored(content, name="guesses.csv")["exact_match"] == pytest.approx(200 / 3)


def test_answers_that_look_like_ids_are_answers(scored):
    answers = ["1,000", "1 May", "1,500", "3"]
    gold = [{"question": "?", "paragraphs": [], "answer": answer} for answer in answers]
    assert scored("\n".join(answers), gold)["exact_match"] == 100


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines({"qid": n, "answer": "x"} for n in range(3)), "3 ids are missing, 3 unknown"),
        (lines({"uid": f"u{n}", "answer": "x"} for n in range(3)), "By 'uid', 3 ids are missing"),
        (LAYOUTS["id"] + lines([{"id": "h1", "answer": "x"}]), "1 repeated. The first is 'h1'"),
        (LAYOUTS["id"].replace('"id": "h0", ', ""), "line 2: it has no 'id'"),
        (LAYOUTS["pred"].replace(', "pred": "1931"', ""), "line 3: it has no 'pred'"),
        (LAYOUTS["id"].replace("answer", "text"), r"none of its fields \(id, text\)"),
        (LAYOUTS["id"].replace('"', "'"), "line 1: it is cut short"),
        ("My run\n" + LAYOUTS["id"], "line 1: it is no JSON object, but the text 'My run'"),
        ("h0,x\n,y\n,z\n", "line 2: it has no 'id'"),
        ("h0\nh1\nh2\n", "ids and no answers"),
        (table("{id},{a}", "My run,\n"), "unknown is at line 1"),
        (LAYOUTS["response"].replace("gold", "answer"), "both 'answer' and 'response'"),
        ('{"h0": "a", "h1": "b", "h2": "c", "h0": "d"}', "'h0' is repeated"),
        (json.dumps({id: ["a", "b"] for id in GOLD}), "several answers"),
        (json.dumps(dict.fromkeys(GOLD, chr(0xD83D))), "lone surrogate"),
        (table("dev_{id},{a}"), "does not hold the examples' ids"),
        (table("{id}\t{gold}\t{a}"), "Name them in a header"),
        (table("{id},{a},0.5", "id,answer,score\n"), "line 3: it has 4 fields"),
        ("Odo\n", "1 predictions, and .* 3 examples"),
        ("", "0 predictions"),
        ("[]", "0 predictions"),
        ("Tärn\n".encode("cp1252"), "--encoding cp1252"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_what_is_in_doubt_is_refused(scored, content, message):
    with pytest.raises(GraphQAError, match=f"guesses.txt.*{message}"):
        scored(content)


def test_a_perfect_answer_beside_another_text_is_remarked(scored, caplog):
    scored(lines({"id": id, "answer": GOLD[id], "llama": a} for id, a in GUESSES))
    assert "'answer' is the gold answer in every row. If the prediction is 'llama'" in caplog.text


def test_copies_of_an_example_may_share_a_prediction_and_others_may_not(scored):
    assert scored(LAYOUTS["mapping"], [*HOTPOT, HOTPOT[0]])["exact_match"] == 75
    with pytest.raises(GraphQAError, match="1 ids are missing"):
        scored(LAYOUTS["mapping"], [*HOTPOT, HOTPOT[0] | {"question": "Other?"}])


def test_musique_full_scores_its_answerable_questions(scored):
    full = [row | {"answerable": answerable} for row in MUSIQUE for answerable in (False, True)]
    rows = [{"id": id, "predicted_answer": a} for id in GOLD for a in ("wrong", GOLD[id])]
    expected = {"examples": 3, "exact_match": 100, "f1": 100}
    assert scored(lines(rows), full) == scored(lines(rows[1::2]), full) == expected


@pytest.mark.parametrize("content", ["c0,B\nc1,1", "B\nA", "1\n0", "y\nx", '{"c1": 1, "c0": "b"}'])
def test_a_choice_may_be_given_by_label_or_position(scored, content):
    assert scored(content, CHOICES)["accuracy"] == 100


def test_answers_outside_the_candidates_are_counted(scored, caplog):
    assert scored("y\nz", CHOICES)["accuracy"] == 50
    assert "1 answers are none of their question's candidates" in caplog.text


@pytest.mark.parametrize(
    "content",
    ["a|x\nc", lines([{"answer": "a", "answers": ["a", "x"]}, {"answer": "c", "answers": ["c"]}])],
)
def test_sets_of_entities(scored, content):
    scores = scored(content, "who is [X]\ta|b\nwho is [Y]\tc\n")
    assert scores == {"examples": 2, "hits_at_1": 100, "f1": 75}


def test_2wikis_aliases_count_for_answers_and_triples(scored, tmp_path, caplog):
    aliases = tmp_path / "id_aliases.json"
    aliases.write_text(lines([{"Q_id": "Q2", "aliases": ["Bee"], "demonyms": ["Beeish"]}]))
    each = {"answer": "Beeish", "sp": [["a", 1], ["B", 0]], "evidence": [["a.", "IN", "bee"]]}
    content = json.dumps({name: dict.fromkeys(GOLD, value) for name, value in each.items()})
    with caplog.at_level("INFO", "graphqa"):
        without = scored(content, TWO_WIKI)
        assert "without aliases, as by its first scorer" in caplog.text
        assert set(scored(content, TWO_WIKI, aliases=aliases).values()) == {3, 100}
        assert "with aliases, as by its scorer's version 1.1" in caplog.text
    assert [without[name] for name in ("f1", "sp_f1", "evi_f1", "joint_f1")] == [0, 100, 0, 0]
    with pytest.raises(GraphQAError, match=r"'q_id' is missing. Give 2Wiki"):
        scored(content, TWO_WIKI, aliases=tmp_path / "gold.jsonl")


def test_facts_outside_the_documents_count_as_in_the_fullwiki_setting(scored):
    gold = [HOTPOT[2] | {"supporting_facts": [["A", 0], ["Far", 3]]}]
    content = json.dumps({"answer": {"h2": "Odo"}, "sp": {"h2": [["Far", 3], ["Farther", 3]]}})
    assert scored(content, gold)["sp_f1"] == 50


@pytest.mark.parametrize(
    ("gold", "expected"),
    [
        (HOTPOT[2], {"answer": {"h2": "Odo"}, "sp": {"h2": [["A", 1]]}}),
        (TWO_WIKI[2], {"answer": {"h2": "Odo"}, "sp": {"h2": [["A", 1]]}, "evidence": {"h2": []}}),
        (
            MUSIQUE[2],
            {"id": "h2", "predicted_answer": "Odo"}
            | {"predicted_support_idxs": [2], "predicted_answerable": True},
        ),
        (
            {"id": "w", "query": "r s", "supports": [], "candidates": ["Odo"], "answer": "Odo"},
            {"w": "Odo"},
        ),
    ],
)
def test_a_leaderboards_file_is_written_and_read(scored, write_lines, tmp_path, gold, expected):
    examples = list(read_examples(write_lines([gold])))
    predictions = [Prediction(examples[0].id, "Odo", evidence=(0, 1), sentences=((0, 1),))]
    write_leaderboard(tmp_path / "out", predictions, examples)
    content = (tmp_path / "out").read_text()
    assert json.loads(content) == expected
    own = json.dumps(vars(predictions[0]))
    assert (
        scored(content, [gold]) == scored(own, [gold]) == score_predictions(predictions, examples)
    )


def test_multiple_choice_leaderboards_take_labels(write_lines, tmp_path):
    examples = list(read_examples(write_lines(CHOICES)))
    write_leaderboard(tmp_path / "out", [Prediction(e.id, "y") for e in examples], examples)
    assert (tmp_path / "out").read_text() == "c0,B\nc1,2\n"


@pytest.mark.parametrize("id", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "=HYPERLINK(A1,B1)", "＝1"])
def test_an_id_is_no_formula_and_is_read_back(scored, write_lines, tmp_path, id):
    gold = [CHOICES[0] | {"id": id}, CHOICES[1] | {"id": "-7"}]
    examples = list(read_examples(write_lines(gold)))
    write_leaderboard(tmp_path / "out", [Prediction(e.id, "y") for e in examples], examples)
    content = (tmp_path / "out").read_text()
    assert list(csv.reader(content.splitlines())) == [[f"'{id}", "B"], ["-7", "2"]]
    assert scored(content, gold)["accuracy"] == 50


def test_mixed_examples_have_no_leaderboard(write_lines, tmp_path):
    examples = list(read_examples(write_lines([HOTPOT[0], MUSIQUE[1]])))
    with pytest.raises(GraphQAError, match="these are of hotpotqa and musique"):
        write_leaderboard(tmp_path / "out", [Prediction("", "")] * 2, examples)
