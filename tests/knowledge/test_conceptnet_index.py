"""Files of triples as people save them, and indexes as accidents leave them."""

import gzip
import json
import logging
import subprocess
import sys

import pytest

from graphqa.errors import GraphQAError
from graphqa.knowledge.conceptnet import ConceptNet, index_conceptnet
from graphqa.knowledge.index import Arrays

CLEAN = "IsA\tice_cream\tfood\nAtLocation\tfood\tcafé\n"
HEADER = "relation\thead\ttail\n"


def dump_row(relation, head, tail, weight=1.0):
    details = json.dumps({"dataset": "/d/made/up", "weight": weight})
    return f"/a/[/r/{relation}/,{head}/,{tail}/]\t/r/{relation}\t{head}\t{tail}\t{details}\n"


DUMP = (
    dump_row("Synonym", "/c/fr/glace", "/c/en/ice_cream")
    + dump_row("IsA", "/c/en/ice_cream/n/wn/food", "/c/en/food/n")
    + dump_row("IsA", "/c/en/ice_cream", "/c/en/food")
    + dump_row("Synonym", "/c/en/loop/n", "/c/en/loop/v")
    + dump_row("ExternalURL", "/c/en/food", "http://example.org/food")
    + dump_row("AtLocation", "/c/en/food", "/c/en/café")
)


@pytest.fixture
def index_of(tmp_path):
    def index(content):
        file = tmp_path / "triples"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return index_conceptnet(file, tmp_path / "index", overwrite=True)

    return index


SAVED_FORMS = {
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "dump": DUMP,
    "dump with a header": "uri\trelation\tstart\tend\tjson\n" + DUMP,
    "BOM and CRLF": "\ufeff" + (HEADER + CLEAN).replace("\n", "\r\n"),
    "blank rows": "\n\t\t\n" + CLEAN.replace("\n", "\n \n\t\t\n"),
    "no last line end": CLEAN.rstrip(),
    "title": "My triples\t\t\nsaved, today\n\n" + HEADER + CLEAN,
    "joined files": (HEADER + CLEAN) * 2,
    "commas": CLEAN.replace("\t", ", "),
    "quoted": '"Rel";"Start";"End"\n"IsA";"ice cream";"food"\nAtLocation;food;café;;\n',
    "other order": "id,Subject,Predicate,Object\n1,Ice Cream,IsA,FOOD\n2,food,AtLocation,CAFÉ\n",
    "relation in two cases": CLEAN * 2 + "ISA\tice_cream\tfood\nisa\tice_cream\tfood\n",
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "head first": "ice_cream\tIsA\tfood\nfood\tAtLocation\tcafé\n",
    "own headings": "Relation\tthis\tthat\n" + CLEAN,
    "URIs": "/r/IsA\t/c/en/ice_cream/n\t/c/en/food\n/r/AtLocation\t/c/en/food\t/c/en/café\n",
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_every_saved_form_gives_the_same_index(index_of, form):
    assert index_of(SAVED_FORMS[form]).fingerprint == index_of(CLEAN).fingerprint


def test_another_graph_has_another_fingerprint(index_of):
    contents = [CLEAN, CLEAN.replace("IsA", "HasA"), CLEAN.replace("food", "fool")]
    assert len({index_of(content).fingerprint for content in contents}) == 3


def test_rows_left_out_are_counted(index_of, caplog):
    with caplog.at_level(logging.INFO, "graphqa"):
        graph = index_of(DUMP)
    assert "2 not between English concepts, 1 self-loops, 1 repeats" in caplog.text
    assert (graph.num_concepts, graph.num_triples) == (3, 2)
    assert graph.relations == ("AtLocation", "AtLocation_reverse", "IsA", "IsA_reverse")


def test_the_heaviest_relation_of_the_dump_labels_a_step(index_of):
    rows = [("Antonym", 1.5), ("UsedFor", 0.5), ("UsedFor", 2.0)]
    graph = index_of("".join(dump_row(name, "/c/en/cat", "/c/en/dog", w) for name, w in rows))
    assert [path.relations for path in graph.paths("dog", "cat")] == [("UsedFor_reverse",)]


def test_the_official_dump(data, tmp_path):
    graph = index_conceptnet(data / "conceptnet" / "assertions-sample.csv", tmp_path / "index")
    assert graph.num_triples == 86


BAD_FILES = {
    "line 3: expected 3 columns parted by tabs and found 2": CLEAN + "IsA\tdog\n",
    "line 3: expected 3 columns parted by tabs and found 4": CLEAN + "IsA\tdog\tpet\tcat\n",
    "line 1: expected 3 columns": "IsA dog pet\n" + CLEAN,
    "line 1: the header lacks a head": "relation\ttail\tweight\nIsA\tpet\t1\n",
    "line 3: the head is empty": CLEAN + "IsA\t\tpet\n",
    "line 3: the relation is empty": CLEAN + "\tdog\tpet\n",
    "line 1: the weight '1,500' is not plainly a number": "IsA\tdog\tpet\t1,500\n",
    "line 2: the weight 'nan' is not plainly a number": "IsA\ta\tb\t1\nIsA\tdog\tpet\tnan\n",
    "line 6: the JSON in column 5 is cut short": DUMP[:-9],
    "line 2: column 5 is not valid JSON": DUMP.replace('"weight"', "weight"),
    "is not UTF-8 text.*--encoding": CLEAN.encode("latin-1"),
    "is a gzip file that is cut short": gzip.compress(CLEAN.encode() * 9000, mtime=0)[:-20],
    "line 3: the line is over the limit": CLEAN + "a" * 1_000_001,
    "limit of 30,000 relations": HEADER + "".join(f"r{n}\tdog\tpet\n" for n in range(30_001)),
    "no English triple: its rows are 1 not between English": DUMP.splitlines()[0],
    "no English triple: it has no rows": HEADER,
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_gets_a_message_and_leaves_no_index(index_of, tmp_path, message):
    with pytest.raises(GraphQAError, match=f"triples.*{message}"):
        index_of(BAD_FILES[message])
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]


DAMAGE = {
    "emptied": lambda content: b"",
    "cut": lambda content: content[:-1],
    "changed": lambda content: content[:-1] + bytes([content[-1] ^ 64]),
    "header changed": lambda content: content.replace(b"}", b"("),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_array_is_named_before_any_search(index_of, tmp_path, damage):
    index_of(CLEAN)
    for name in Arrays._fields:
        file = tmp_path / "index" / f"{name}.npy"
        whole = file.read_bytes()
        file.write_bytes(DAMAGE[damage](whole))
        with pytest.raises(GraphQAError, match=f"{file.name} is damaged"):
            ConceptNet.load(tmp_path / "index").paths("food", "café")
        file.write_bytes(whole)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "has format version 99"),
        ({"checksums": None}, "is damaged"),
        ({"fingerprint": "0"}, "is damaged"),
        ({"triples": 3}, "counts 3 triples, and it holds 2"),
        ({"concepts": 2}, "counts 2 concepts, and it holds 3"),
    ],
)
def test_a_changed_manifest_is_refused(index_of, tmp_path, change, message):
    index_of(CLEAN)
    manifest = tmp_path / "index" / "index.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(GraphQAError, match=message):
        ConceptNet.load(tmp_path / "index")


def test_each_missing_field_of_a_manifest_is_named(index_of, tmp_path):
    index_of(CLEAN)
    manifest = tmp_path / "index" / "index.json"
    whole = json.loads(manifest.read_text())
    for fields in (whole, whole["checksums"]):
        for name in list(fields):
            value = fields.pop(name)
            manifest.write_text(json.dumps(whole))
            with pytest.raises(GraphQAError, match=f"is damaged.*'{name}'"):
                ConceptNet.load(tmp_path / "index")
            fields[name] = value


def test_indexing_and_opening_load_no_heavy_library(tmp_path):
    (tmp_path / "triples").write_text(CLEAN, encoding="utf-8")
    script = (
        "import sys; from graphqa import index_conceptnet;"
        "index_conceptnet(*sys.argv[1:]); print({'numba', 'spacy', 'torch'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, tmp_path / "triples", tmp_path / "index"]
    assert subprocess.check_output(command, text=True).strip() == "set()"
