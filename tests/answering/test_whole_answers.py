"""Answers are whole, right or declined, and do not hang on how a question is typed."""

import pytest

from graphqa import Corpus, Document, Example, Run

NOTES = {
    "Bram Oakes.md": "A weaver.\n\nHe studied in [[Dunmere]].\n",
    "Plover kiln.md": "The Plover kiln was built by Tova Lind.\n",
    "Swift loom.md": "The Swift loom was designed by [[Bram Oakes|Bram]].\n",
    "people.md": "# People\n\n## Edda Marsh\n\nEdda Marsh was born in 1901.\n\n"
    "## Colm Varga\n\nColm Varga was born in 1880.\n\n"
    "## Nils Orr\n\nNils Orr was born in Harwick and mends kilns.\n",
    "pumps.md": "# Pumps\n\n## Kestrel pump\n\nThe Kestrel pump weighs 12 kg. It costs 120 euros."
    "\n\n## Osprey pump\n\nThe Osprey pump weighs 45 kg. It costs 450 euros.\n",
    "workshop.md": "# Workshop\n\n## Toolbox\n\n"
    "The toolbox holds:\n\n- a mallet\n- a chisel\n- a bradawl\n\n## The old barn\n\n"
    "The workshop uses the old barn for several jobs: to dry timber; to store finished looms; "
    "to hold the monthly meeting; and to shelter the cart in winter.\n\n## Benches\n\n"
    "Members are offered 6 hours of bench time each week. Unused hours lapse on Sunday.\n\n"
    "## Oak\n\nWe build frames from oak. This has three advantages. First, it does not warp in a "
    "damp room. Second, it holds a screw well. Third, the sawmill next door sells it cheaply.\n",
}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notes")
    for name, text in NOTES.items():
        (folder / name).write_text(text)
    return Corpus(folder, run=Run.load("pretrained"))


@pytest.mark.parametrize(
    ("question", "facts"),
    [
        ("What does the toolbox hold?", ["mallet", "chisel", "bradawl"]),
        ("What is the old barn used for?", ["timber", "looms", "meeting", "cart"]),
        ("Why do we build frames from oak?", ["warp", "screw", "sawmill"]),
        ("how much bench time do i get", ["6 hours"]),
    ],
)
def test_an_answer_is_whole_and_its_citations_hold_it(corpus, question, facts):
    found = corpus.ask(question)
    cited = " ".join(citation.text for citation in found.citations)
    assert [fact for fact in facts if fact in (found.answer or "") and fact in cited] == facts


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Which is lighter, the Kestrel pump or the Osprey pump?", "Kestrel pump"),
        ("Was Edda Marsh born before Colm Varga?", "no"),
        ("Was Colm Varga born before Edda Marsh?", "yes"),
        ("Where did the designer of the Swift loom study?", "Dunmere"),
    ],
)
def test_a_short_answer_is_right_and_stays_short(corpus, question, answer):
    assert corpus.ask(question).answer == answer


@pytest.mark.parametrize(
    "question",
    [
        "What do the Kestrel pump and the Osprey pump cost in total?",
        "How much do the Kestrel pump and the Osprey pump weigh?",
        "Which is louder, the Kestrel pump or the Osprey pump?",
        "Where was the builder of the Plover kiln born?",
    ],
)
def test_what_would_be_a_guess_is_declined(corpus, question):
    found = corpus.ask(question)
    assert (found.answer, found.citations) == (None, [])
    assert found.evidence


def test_being_unsure_is_told_from_finding_no_answer(corpus):
    assert corpus.ask("What is the total weight of the pumps?").note.startswith("Not sure")
    assert "no answer" in corpus.ask("Which airline flies to Lima on Sunday?").note


def test_capitals_marks_and_repeats_change_nothing(corpus):
    question = "When was Edda Marsh born?"
    found = [*map(corpus.ask, [question, question.lower()[:-1], " ".join([question] * 32)])]
    assert {each.answer for each in found} == {"1901"}
    assert [each.confidence for each in found] == pytest.approx([found[0].confidence] * 3, abs=0.05)


def test_a_question_past_the_limit_is_refused(corpus):
    found = corpus.ask(" ".join(f"When was Edda Marsh born, {n}?" for n in range(60)))
    assert found.answer is None
    assert "the limit is 256" in found.note


def test_a_date_before_a_comma_is_predicted_as_a_phrase():
    text = "Edda Marsh's father was Colm Varga. Colm Varga, born on 4 May 1880, was a weaver."
    question = "What is the date of birth of Edda Marsh's father?"
    example = Example(id="1", question=question, documents=[Document(text=text)])
    [prediction] = Run.load("pretrained").predict([example])
    assert prediction.answer == "4 May 1880"
