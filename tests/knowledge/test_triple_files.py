"""Anyone's triples, as they keep them. Both commands read them alike."""

import re

import pytest
from pyoxigraph import RdfFormat, parse, serialize

from graphqa import GraphQAError, KnowledgeGraph, index_conceptnet, index_triples

LABEL = "<http://www.w3.org/2000/01/rdf-schema#label>"
RIGHT = {("lamp", "made_by", "odo"), ("odo", "born_in", "tarn"), ("vase", "made_by", "odo")}


def table(pattern):
    return "".join(pattern.format(h=h, r=r, t=t) + "\n" for h, r, t in sorted(RIGHT))


@pytest.fixture
def read(tmp_path):
    def read(content, index=index_triples, **arguments):
        (tmp_path / "kb").write_bytes(content.encode() if isinstance(content, str) else content)
        index(tmp_path / "kb", tmp_path / "index", overwrite=True, **arguments)
        read.graph = graph = KnowledgeGraph.load(tmp_path / "index")
        data = graph.k_hop(range(graph.num_entities), 0)
        edges = zip(*data.edge_index.tolist(), data.edge_type.tolist(), strict=True)
        read.weights = set(data.edge_weight.tolist())
        return {
            (data.names[h], graph.relations[r], data.names[t]) for h, t, r in edges if r % 2 == 0
        }

    return read


READ = {
    "bars": table("{h}|{r}|{t}"),
    "relation first": table("{r}\t{h}\t{t}"),
    "relation last": table("{h};{t};{r}"),
    "S P O": "S\tP\tO\n" + table("{h}\t{r}\t{t}"),
    "h,t,r": "h,t,r\n" + table("{h},{t},{r}"),
    "type beside predicate": "subject,type,predicate,object\n" + table("{h},thing,{r},{t}"),
    "source beside head": "source,head,relation,tail\n" + table("wiki,{h},{r},{t}"),
    "own headings": "Thing,Relation,Value\n" + table("{h},{r},{t}"),
    "Neo4j": ":START_ID,:END_ID,:TYPE\n" + table("{h},{t},{r}"),
    "pandas": ",head,relation,tail\n" + table("0,{h},{r},{t}"),
    "title with two commas": "Lamps, vases, and makers\nhead,relation,tail\n"
    + table("{h},{r},{t}"),
    "comment": "# exported today\n" + table("{h}\t{r}\t{t}"),
    "Markdown": "| head | relation | tail |\n|---|---|---|\n" + table("| {h} | {r} | {t} |"),
    "quoted after spaces": table('"{h}", "{r}", "{t}"'),
    "a note over lines": "head,relation,tail,note\n" + table('{h},{r},{t},"a\nb, ""c"",d\ne"'),
    "UTF-16": table("{h}\t{r}\t{t}").encode("utf-16"),
    "N-Triples": "# a graph\n"
    + table("<http://x.org/{h}> <http://x.org/o#{r}> <http://x.org/{t}> ."),
}
ASKED_ABOUT = {
    "which column of": "ada,likes,bo\ncy,knows,di\n",
    "which column of 'lamp": "lamp\tcolour\tred\nlamp\tsize\tbig\nlamp\tage\t3\n",
    "the relation may be 'Type' or 'Label'": "Source,Target,Type,Label\na,b,Directed,likes\n",
    "may be a title or a header": "Lamps, vases, and makers\n" + table("{h},{r},{t}"),
    "'Ding,Bezug,Wert' may be": "Ding,Bezug,Wert\n" + table("{h},{r},{t}"),
    "the header lacks a head": "relation,shown_as,a_id,a_name,b_id,b_name\nin,in,0,Odo,1,Tarn\n",
    "there are 4 columns": table("wiki,{h},{r},{t}"),
}


@pytest.mark.parametrize("index", [index_triples, index_conceptnet])
class TestBothCommands:
    @pytest.mark.parametrize("form", READ)
    def test_every_form_gives_the_same_triples(self, read, index, form):
        assert read(READ[form], index) == RIGHT

    @pytest.mark.parametrize("message", ASKED_ABOUT)
    def test_columns_in_doubt_are_asked_for(self, read, index, message):
        with pytest.raises(GraphQAError, match=f"kb, line 1: .*{message}.*--columns"):
            read(ASKED_ABOUT[message], index)

    def test_columns_by_role_or_by_heading(self, read, index):
        assert read(table("x,{t},{h},{r}"), index, columns="skip,tail,head,relation") == RIGHT
        own = "Wert,Ding,Bezug\n" + table("{t},{h},{r}")
        assert read(own, index, columns="Ding, Bezug, Wert") == RIGHT
        doubtful = "Source,Target,Type,Label\n" + table("{h},{t},Directed,{r}")
        assert read(doubtful, index, columns=["head", "tail", "skip", "relation"]) == RIGHT

    def test_heads_never_become_relations(self, read, index):
        rows = [("a1", "country", "c1"), ("a2", "country", "c1"), ("a1", "genre", "g1")]
        triples = {(f"/m/0{h}", f"/film/film/{r}", f"/m/0{t}") for h, r, t in rows}
        assert read("".join("\t".join(row) + "\n" for row in triples), index) == triples

    def test_a_decimal_comma_and_an_encoding(self, read, index):
        content = "café;part_of;town;0,5\ntown;part_of;land;1,250\n".encode("cp1252")
        assert ("café", "part_of", "town") in read(content, index, encoding="cp1252")
        assert read.weights == {0.5, 1.25}


def test_names_keep_their_spelling(read):
    rows = {
        ('"Tiny" Wren lamp', "directed_by", "Odo Fell"),
        ("Odo Fell", "Release Year", "1931"),
        ("odo fell", "directed_by", "odo fell"),
        ('12" Lamp, The', "directed_by", "http://example.org/Odo"),
    }
    assert read("".join("|".join(row) + "\n" for row in sorted(rows))) == rows


def test_a_line_break_or_a_no_break_space_in_a_name_is_a_space(read):
    content = 'head,relation,tail\n"Odo\nFell",born_in,Tarn\nlamp,made_by,Odo\xa0Fell\n'
    assert read(content) == {("Odo Fell", "born_in", "Tarn"), ("lamp", "made_by", "Odo Fell")}


def test_stray_quotation_marks_join_no_rows(read):
    rows = [("lamp", "known_as", '"Tiny'), ("vase", "is_wide", '12"')]
    assert read("".join("\t".join(row) + "\n" for row in rows)) == {*rows}


def test_a_first_triple_that_looks_like_a_header_is_kept(read):
    assert len(read("PartOf\thead\tbody\nIsA\tsubject\tobject\n")) == 2
    assert len(read("source,type,target\nriver,type,water\n", columns="head,relation,tail")) == 2


def test_resources_are_named_by_their_labels(read):
    content = rf"""<e:/Q1> <e:/bornIn> <e:/Q2> .
        <e:/Q1> <e:/motto> "say \"caf\u00E9\" # now"^^<e:/string> . # a comment
        _:x <e:/near> <e:/Q3> .
        <e:/Q1> {LABEL} "Otto Fell"@de .
        <e:/Q1> {LABEL} "Odo Fell"@mul .
        <e:/Q2> {LABEL} "Tarn" .
        <e:/Q3> {LABEL} "Tarn" .
    """
    assert read(content) == {
        ("Odo Fell", "bornIn", "Tarn <e:/Q2>"),
        ("Odo Fell", "motto", 'say "café" # now'),
        ("_:b1", "near", "Tarn <e:/Q3>"),
    }
    assert [mention.name for mention in read.graph.link("Is it Otto Fell?")] == ["Odo Fell"]


PREFIXES = """@prefix : <http://x.org/> . @prefix skos: <http://www.w3.org/2004/02/skos/core#> .
    @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
"""
LAMP = ("Wren lamp", "designed by", "Odo Fell")
LAMP_ROWS = [
    ("<http://x.org/Q1>", LABEL, '"Wren lamp"@en'),
    ("<http://x.org/Q2>", "<http://xmlns.com/foaf/0.1/name>", '"Odo Fell"'),
    ("<http://x.org/Q1>", "<http://x.org/direct/P1>", "<http://x.org/Q2>"),
    ("<http://x.org/P1>", LABEL, '"designed by"@en'),
    ("<http://x.org/P1>", "<http://wikiba.se/ontology#directClaim>", "<http://x.org/direct/P1>"),
]
PUBLISHED = {
    "SPARQL's TSV": ("?s\t?p\t?o\n" + "".join("\t".join(r) + "\n" for r in LAMP_ROWS), {LAMP}),
    "SPARQL's CSV": (
        "s,p,o\n" + re.sub('[<>"]|@en', "", "".join(",".join(r) + "\n" for r in LAMP_ROWS)),
        {LAMP},
    ),
    "ids in a table": (
        "head,relation,tail\nQ1,name,Wren lamp\nQ1,designed by,Q2\nQ2,label,Odo Fell\n"
        "Lark song,label,Blue Wren\n",
        {LAMP, ("Lark song", "label", "Blue Wren")},
    ),
    "Neo4j's numbers": (
        ":START_ID(Person),:TYPE,:END_ID(Film)\n1,MADE,1\n",
        {("Person 1", "MADE", "Film 1")},
    ),
    "Neo4j's names": (
        ":START_ID(Person),:TYPE,:END_ID(Film)\nOdo,MADE,Odo\nOdo,MADE,Tarn\n",
        {("Odo <Person:Odo>", "MADE", "Odo <Film:Odo>"), ("Odo <Person:Odo>", "MADE", "Tarn")},
    ),
    "a preferred label": (
        PREFIXES + ':c rdfs:label "term 1"; skos:prefLabel "Wren alloy"; :by :Odo .',
        {("Wren alloy", "by", "Odo")},
    ),
    "titles": (
        PREFIXES + ':b :title "Lamps"; :by :p . :p :name "Odo"; :title "Dr" .',
        {("Lamps", "by", "Odo"), ("Odo", "title", "Dr")},
    ),
    "slashes": (
        PREFIXES + "<http://x.org/Pump_40/12> :by :Odo, <http://x.org/AC/DC>, <http://x.org/a/b>,"
        " :Jo .",
        {("Pump_40/12", "by", name) for name in ("Odo", "AC/DC", "b", "Jo")},
    ),
    "a quoted triple": (
        '<e:/a> <e:/by> <e:/b> .\n<< <e:/a> <e:/by> <e:/b> >> <e:/sure> "0.9" .\n',
        {("a", "by", "b")},
    ),
    "literals": (
        PREFIXES + ':Tarn :code "007", 1.50, "Tarn" .',
        {("Tarn <http://x.org/Tarn>", "code", value) for value in ("007", "1.50", "Tarn")},
    ),
    "a list": (PREFIXES + ":a :by (:b :c) .", {("a", "by", "b"), ("a", "by", "c")}),
    "schema.org": (
        '{"@context": "https://schema.org", "name": "Wren lamp", "creator": {"name": "Odo"}}',
        {("Wren lamp", "creator", "Odo")},
    ),
}


@pytest.mark.parametrize("form", PUBLISHED)
def test_graphs_as_they_are_published(read, form):
    content, triples = PUBLISHED[form]
    assert read(content) == triples


@pytest.mark.parametrize("syntax", ["nt", "ttl", "nq", "trig", "n3", "rdf", "jsonld"])
def test_every_syntax_of_rdf_gives_the_same_triples(read, syntax):
    graph = " <http://x.org/g>" * (syntax in ("nq", "trig"))
    quads = parse("".join(f"{' '.join(row)}{graph} .\n" for row in LAMP_ROWS), RdfFormat.N_QUADS)
    content = serialize(quads, format=RdfFormat.from_extension(syntax)).decode()
    assert read(content) == read(content.replace("\n", "\r\n").encode("utf-16")) == {LAMP}


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ('{"head": "a", "relation": "b", "tail": "c"}\n', None, "line 1: this is JSON"),
        (
            "<e:/a> <e:/b> <e:/c> .\n<e:/a> <e:/b> .\n",
            None,
            "line 2: this is not valid Turtle",
        ),
        ('<e:/a> <e:/b> "\\uD800" .\n', None, "line 1: this is not valid"),
        ("a,b,c\n", "head,relation", "names no three headings"),
        ("a,b,c,d\n", "head,relation,tail,tail", "one role to two columns"),
        ("a,b,c,d\n", "head,relation,tail", "line 1: expected 3 columns"),
        ("a,in,b\nhead,relation,tail\nc,in,d\n", None, "line 1: this seems a triple"),
        ("\n", None, "has no triple: it has no rows"),
    ],
)
def test_what_cannot_be_read_is_named(read, content, columns, message):
    with pytest.raises(GraphQAError, match=message):
        read(content, columns=columns)


def test_the_command(cli, tmp_path):
    (tmp_path / "kb.csv").write_text("ada,likes,bo\n")
    command = ["index-triples", tmp_path / "kb.csv", "--out", tmp_path / "kb"]
    cli(*command, fails="--columns head,relation,tail")
    assert "Indexed 1 triples" in cli(*command, "--columns", "head,relation,tail").stdout
