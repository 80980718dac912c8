from html.parser import HTMLParser

import pytest

from graphqa import GraphDataset, build_graphs, explain_answer, fit, index_triples, read_examples
from tests.browser import HOSTILE, check_legible

RECORD = {
    "id": "<i>",
    "question": f"Who is the lady of Tarn? {HOSTILE}",
    "documents": [
        f"In Tarn the mother met Ada. {HOSTILE}",
        {"title": HOSTILE, "text": "Ada has a daughter."},
    ],
    "answers": ["Ada"],
}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    ("recipe", "candidates", "sections"),
    [
        ("bag", ["Ada", HOSTILE], ["Candidates", "Attention on the question", "The entity graph"]),
        ("tfidf", ["Ada", HOSTILE], ["Candidates"]),
        ("noic", [], ["were copied", "gate opened", "Commonsense paths", "The entity graph"]),
        ("noic", ["Ada", "Tarn"], ["Candidates", "were copied", "gate opened"]),
        ("reader", ["Ada", "Tarn"], ["were copied", "gate opened", "paths", "document 1"]),
        ("reader", [], ["the graph expected", "were copied", "document 1"]),
    ],
)
def test_a_page_has_its_parts_and_text_stays_text(
    write_lines, tales, tiny_models, tmp_path, show, recipe, candidates, sections
):
    data = write_lines([{**RECORD, "candidates": candidates}])
    settings = {"encoder": "none", "epochs": 1} | (
        {"model": tiny_models / "t5", "graph": "both"} if recipe == "reader" else {}
    )
    build_graphs(data, tmp_path / "s", recipe=recipe, settings=settings, conceptnet=tales[1])
    run = fit(tmp_path / "s", tmp_path / "run")
    html = explain_answer(run, data, "<i>")
    page, tab = Page(html), show(html)
    check_legible(tab)
    for section in {"were copied", "gate opened", "the graph expected"} & {*sections}:
        bar = tab.locator(f"h2:has-text('{section}') ~ table tr").first
        share = float(bar.locator("meter").get_attribute("value"))
        assert bar.is_visible()
        assert int(bar.inner_text().split()[-1][:-1]) == pytest.approx(100 * share, abs=0.6)
    [example] = read_examples(data)
    for text in [
        *sections,
        example.question,
        *(document.content for document in example.documents),
    ]:
        assert text in page.text
    tags = [tag for tag, _ in page.tags]
    assert (tags.count("script"), tags.count("img")) == (1, 0)
    assert all("src" not in own and own.get("href", "#")[0] == "#" for _, own in page.tags)
    assert any(own.get("class") == "heat" for _, own in page.tags) == (recipe != "tfidf")


def test_triples_can_be_read_on_a_phone(write_lines, tiny_models, tmp_path, show):
    (tmp_path / "t.tsv").write_text("maker\tWren lamp\tOdo Fell\nhome\tOdo Fell\tTarn\n")
    index_triples(tmp_path / "t.tsv", tmp_path / "k", columns="relation,head,tail")
    data = write_lines([{"id": "q", "question": "The maker of Wren lamp?", "answer": "Odo Fell"}])
    settings = {"encoder": tiny_models / "bert", "learned": False}
    build_graphs(data, tmp_path / "s", recipe="kgqa", knowledge=tmp_path / "k", settings=settings)
    tab = show(explain_answer(fit(tmp_path / "s", tmp_path / "run"), data, "q"))
    check_legible(tab)
    assert tab.inner_text("#triples li") == "Wren lamp maker → Odo Fell"
    assert not tab.is_visible("svg")  # the answer would lie past the edge
    assert tab.text_content("text.anchor title") == "Wren lamp"
    assert tab.text_content("text.answer title") == tab.inner_text("#answer")


def test_a_large_real_graph_is_readable_in_a_browser(data, cli, tmp_path, show):
    build_graphs(
        data / "wikihop/train.json", tmp_path / "s", settings={"encoder": "none", "epochs": 0}
    )
    dataset = GraphDataset(tmp_path / "s", edges=False)
    largest = max(range(len(dataset)), key=lambda i: dataset[i].num_nodes)
    assert dataset[largest].num_nodes > 400
    fit(dataset, tmp_path / "run")
    command = ["explain", tmp_path / "run", tmp_path / "s", "--out", tmp_path / "page.html", "--id"]
    cli(*command, "nobody", fails="no example 'nobody'")
    cli(*command, dataset.example(largest).id)
    tab = show((tmp_path / "page.html").read_text("utf-8"))
    check_legible(tab)
    assert tab.evaluate("""() => {
        const boxes = [...document.querySelectorAll("circle")].map(d => d.getBoundingClientRect());
        const before = (a, b) => a.right < b.left || a.bottom < b.top;
        const apart = (a, b) => a === b || before(a, b) || before(b, a);
        return boxes.length > 100 && boxes.every(a => boxes.every(b => apart(a, b)));
    }""")

    tab.hover("span[data-entity] > .heat")  # the model attends to it, so it has a span inside
    assert tab.locator("span.lit > .heat").count()
    tab.focus("text[data-entity]")
    assert tab.locator("circle.lit").count()

    text, columns = tab.inner_text("main"), tab.locator("text[data-entity]").all_text_contents()
    for name in tab.locator("h2:text('Candidates') + table td:first-child").all_inner_texts():
        is_drawn = any(column.lower().startswith(name[:21]) for column in columns)
        assert is_drawn or name in text.partition("has no mention of")[2].splitlines()[0]
    assert "after a row counts its mentions" in text
    assert "the data set's own answer" in text
    assert ("named in the question" in text) == bool(tab.locator("circle.anchor").count())
