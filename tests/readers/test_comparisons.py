import pytest

from graphqa import Document, Example, Prompt, Reader, ReaderSettings, Reading, Run
from graphqa.readers.comparisons import Comparison, compared
from graphqa.readers.quantities import amount_in

DOCUMENTS = tuple(
    Document(title=title, text=text)
    for title, text in {
        "Red Kite (film)": "Red Kite is a 1971 Dutch film directed by Ada Moss.",
        "Low Tide": "Low Tide is a 1964 French film directed by Odo B. Fell.",
        "Ada Moss": "Ada Moss (3 May 1920 – 9 June 2001) was a Dutch film director.",
        "Odo Fell": "Odo Fell (October 2, 1931 – March 4, 1988) was a French film director.",
        "notes › Wren Works": "Wren Works was founded on 2019-11-02.",
        "": "Tarn Pumps is a firm that was founded on 2019-03-20.",
    }.items()
)


class Scripted(Reader):
    """Wants the earlier thing as strongly as `pull`, and gives `facts` for the two chains."""

    def __init__(self, facts, pull=3):
        super().__init__(ReaderSettings())
        self.facts, self.pull, self.asked = list(facts), pull, []

    def read(self, prompts):
        self.asked += prompts
        return [self.reading(prompt) for prompt in prompts]

    def reading(self, prompt):
        if not prompt.candidates:
            return Reading(self.facts.pop(0), probability=0.8)
        if not prompt.passages:  # it is asked what to look up, and takes the last option
            return Reading("", range(len(prompt.candidates)))
        told = prompt.passages[0].startswith(prompt.candidates[0])
        return Reading("", [self.pull if told else -self.pull, 0])


def answer(reader, question, said, documents=DOCUMENTS):
    return compared(reader, Prompt("", question, (), (), documents), Reading(said)).answer


def test_each_thing_has_its_own_chain():
    found = Comparison.find("Is Low Tide's director older, or Red Kite's?", DOCUMENTS)
    assert [(name, [own.title for own in chain]) for name, chain, _ in found.sides] == [
        ("Low Tide", ["Low Tide", "Odo Fell"]),
        ("Red Kite", ["Red Kite (film)", "Ada Moss"]),
    ]
    assert Comparison.find("Which is newer, Wren Works or Tarn Pumps?", DOCUMENTS)


@pytest.mark.parametrize(
    "question",
    [
        "When was Ada Moss born?",
        "Who is older, Ada Moss, Odo Fell or Wren Works?",
        "Who is older, Ylva Brand, Ada Moss or Odo Fell?",
        "Which comes first, low tide or a red kite?",
    ],
)
def test_what_does_not_name_just_two_things_is_no_comparison(question):
    assert Comparison.find(question, DOCUMENTS) is None


@pytest.mark.parametrize(
    ("first", "second", "earlier"),
    [
        ("1971", "1964", "B"),
        ("9 June 1920", "June 10 , 1920", "A"),
        ("2019-11-02", "20th March 2019", "B"),
        ("3 May 1920", "1931", "A"),
        ("3 May 1920", "1920", None),
        ("1920", "long ago", None),
        ("1920", "1555", None),  # a year that the passage does not hold
    ],
)
@pytest.mark.parametrize("pull", [3, -3, 1])
def test_dates_decide_only_if_the_model_wants_an_order(first, second, earlier, pull):
    years = "1920 1931 1964 1971 2019"
    documents = tuple(Document(title=f"Plan {name}", text=years) for name in "AB")
    found = answer(Scripted([first, second], pull), "Plan A or Plan B?", "either", documents)
    if earlier is None or pull == 1:
        assert found == "either"
    else:
        assert (found == f"Plan {earlier}") == (pull > 0)
        assert found != "either"


def test_what_is_no_choice_is_read_only_once():
    reader = Scripted([])
    assert answer(reader, "Who first showed Red Kite and Low Tide?", "Ylva") == "Ylva"
    assert answer(reader, "Did Ada Moss direct Low Tide?", "no") == "no"
    assert not reader.asked


def test_a_fact_of_each_chain_is_put_to_the_other():
    reader = Scripted(["Dutch", "French"])
    assert answer(reader, "Are Red Kite and Low Tide both from one country?", "yes") == "no"
    asked = {own.question: " ".join(own.passages) for own in reader.asked}
    assert "Odo" not in asked["Is the country of Red Kite French?"]
    assert "Ada" not in asked["Is the country of Low Tide Dutch?"]
    assert "Ada" not in asked["Are Low Tide from one country?"]


def test_yes_or_no_with_nothing_to_compare_keeps_its_first_reading():
    assert answer(Scripted([]), "Are Red Kite and Low Tide the same?", "yes") == "yes"


@pytest.fixture(scope="module")
def default_run():
    return Run.load("pretrained", {"selection": "given", "graph": "none", "cite": False})


def test_the_default_model_says_yes_and_no(default_run):
    asked = {
        "Do Ada Moss and Odo Fell have the same nationality?": "no",
        "Do Ada Moss and Jan Dorn have the same nationality?": "yes",
        "Are Ada Moss and Odo Fell from different countries?": "yes",
        "Are Ada Moss and Jan Dorn from different countries?": "no",
        "Are Ada Moss and Odo Fell both film directors?": "yes",
        "Are Ada Moss and Jan Dorn both film directors?": "no",
    }
    documents = (*DOCUMENTS[2:4], Document(title="Jan Dorn", text="Jan Dorn is a Dutch cyclist."))
    examples = [Example(id=own, question=own, documents=documents) for own in asked]
    assert {own.id: own.answer for own in default_run.predict(examples)} == asked


def test_the_default_model_compares_in_either_order(default_run):
    asked = {
        "Which film has the director who died later, {} or {}?": ("Red Kite", "Low Tide"),
        "Between {} and {}, which firm is the newest?": ("Wren Works", "Tarn Pumps"),
    }
    examples = [
        Example(id=right, question=question.format(*names), documents=DOCUMENTS)
        for question, (right, wrong) in asked.items()
        for names in [(right, wrong), (wrong, right)]
    ]
    assert [own.answer for own in default_run.predict(examples)] == [own.id for own in examples]


@pytest.mark.parametrize(
    ("less", "more"),
    [
        ("900 g", "1.2 kg"),
        ("1 h 10 min", "80 minutes"),
        ("$950,000", "$1.2 million"),
        ("500 GB", "2 TB"),
        ("−18 °C", "4 °C"),
        ("5 ft 9 inches", "1.8 m"),
    ],
)
def test_amounts_are_put_in_one_unit(less, more):
    first, second = (amount_in(said, f"It has {said}, they say.") for said in (less, more))
    assert first.unit == second.unit
    assert first.value < second.value


def test_an_amount_has_the_unit_of_the_text_and_must_be_in_it():
    assert amount_in("12", "It costs 12 euros.").unit != amount_in("12", "It costs $12.").unit
    assert amount_in("12 kg", "It weighs 120 kg.") is None


PLANS = "| plan | price | storage |\n|---|\n| Basic | $5 | 500 GB |\n| Team | $12 | 2 TB |"
TOWNS = "Harwick has 12,000 inhabitants. Dunmere, on the coast, has 8,500 inhabitants."


@pytest.mark.parametrize(
    ("text", "question", "right"),
    [
        (PLANS, "Which has less storage, Team or Basic?", "Basic"),
        (TOWNS, "Which town has fewer inhabitants, Harwick or Dunmere?", "Dunmere"),
        (PLANS, "Is Team cheaper than Basic?", "no"),
    ],
)
def test_the_default_model_compares_amounts_within_a_passage(default_run, text, question, right):
    example = Example(id="1", question=question, documents=(Document(text=text),))
    assert default_run.predict([example])[0].answer == right


def test_the_attribute_need_not_be_the_last_word(default_run):
    question = "Is the nationality of Ada Moss and Odo Fell the same, in fact?"
    example = Example(id="1", question=question, documents=DOCUMENTS[2:4])
    assert default_run.predict([example])[0].answer == "no"
