"""`KnowledgeGraph` against plain searches over a list of triples."""

import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch

import graphqa
from graphqa import ConceptNet, GraphQAError, KnowledgeGraph, index_triples

names = st.sampled_from([*"abcdefghijkl", "A", "é"])
tables = st.lists(st.tuples(st.sampled_from(["R1", "R2"]), names, names), min_size=1, max_size=25)


def distances(rows, seeds, passable=lambda name: True):
    found, frontier = dict.fromkeys(seeds, 0), set(seeds)
    while frontier:
        hop = max(found.values()) + 1
        reached = {b for _, h, t in rows for a, b in [(h, t), (t, h)] if a in frontier} - {*found}
        found |= dict.fromkeys(reached, hop)
        frontier = set(filter(passable, reached))
    return found


def assert_holds(graph, data, rows, nodes):
    assert sorted(data.names) == sorted(nodes)
    edges = zip(data.edge_type.tolist(), *data.edge_index.tolist(), strict=True)
    among = {(r, h, t) for r, h, t in rows if {h, t} <= {*nodes}}
    assert sorted(
        (graph.relations[r], data.names[s], data.names[t]) for r, s, t in edges
    ) == sorted([*among, *((r + "_reverse", t, h) for r, h, t in among)])


@given(rows=tables, steps=st.integers(0, 5), data=st.data())
def test_hops_and_bridges_are_the_plain_ones(indexed, rows, steps, data):
    graph = indexed(rows, index_triples)
    known = st.lists(st.sampled_from([n for row in rows for n in row[1:]]), max_size=3)
    a, b = data.draw(known), data.draw(known)
    from_a, from_b = distances(rows, a), distances(rows, b)

    near = graph.k_hop(a, steps)
    assert_holds(graph, near, rows, [name for name in from_a if from_a[name] <= steps])
    assert near.hop.tolist() == [from_a[name] for name in near.names]

    small = distances(rows, a, lambda n: sum(row[1:].count(n) for row in set(rows)) <= 2)
    around_hubs = graph.k_hop(a, steps, max_degree=2)
    assert {*around_hubs.names} == {name for name in small if small[name] <= steps}

    between = {name for name in from_a if from_a[name] + from_b.get(name, math.inf) <= steps}
    bridge = graph.bridge(a, b, steps=steps)
    assert_holds(graph, bridge, rows, between | {*a, *b})
    assert bridge.in_b.tolist() == [name in b for name in bridge.names]
    assert Batch.from_data_list([near, around_hubs]).num_graphs == 2


@pytest.fixture(scope="module")
def films(indexed):
    titles = ["Alien", "Aliens", "Up", "Fool's Day", "Fool", "Odo_Fell", "Drama", "drama", "/m/0a1"]
    return indexed([("has_tag", title, "C.H.O.M.P.S.") for title in titles], index_triples)


@pytest.mark.parametrize(
    ("text", "entities"),
    [
        ("who made ALIENS or alien?", ["Aliens", "Alien"]),
        ("Up to now, who made Up and gave up?", ["Up"]),
        ("Is Fool’s  Day by odo fell?", ["Fool's Day", "Odo_Fell"]),
        ("a drama, a Drama", ["drama", "Drama"]),
        ("DRAMAS", ["Drama", "drama"]),
        ("/m/0a1 and C.H.O.M.P.S., please", ["/m/0a1", "C.H.O.M.P.S."]),
        ("", []),
    ],
)
def test_linking(films, text, entities):
    assert [mention.name for mention in films.link(text)] == entities


@pytest.mark.parametrize(
    ("text", "entities"),
    [
        ("Was Zoe Orsted or Renée Holt there?", ["Zoë Ørsted", "Renee Holt"]),
        ("What did Orsted and Odo make?", ["Zoë Ørsted", "Odo Fell"]),
        ("where was mira born", ["Mira Holt"]),
        ("Where was Holt born?", []),  # two have that name
        ("Where was Mira Fell born?", []),
        ("Was the Lamp Man born in Tarn, on the fell?", ["Odo Fell", "Tarn"]),
    ],
)
def test_parts_of_names_aliases_and_accents(people, text, entities):
    assert [m.name for m in people.link(text) if m.name != "Lamp Man"] == entities


@pytest.fixture(scope="module")
def people(indexed):
    rows = [("born_in", n, "Tarn") for n in ("Zoë Ørsted", "Renee Holt", "Mira Holt", "Odo Fell")]
    return indexed([*rows, ("alias", "Odo Fell", "Lamp Man")], index_triples)


def test_mentions_have_places_and_serve_as_seeds(films):
    mentions = films.link("On Fool's Day", nested=True)
    assert [(m.name, m.start, m.end) for m in mentions] == [("Fool", 3, 7), ("Fool's Day", 3, 13)]
    assert films.k_hop(mentions, 1).names == ["Fool", "Fool's Day", "C.H.O.M.P.S."]
    with pytest.raises(GraphQAError, match=r"no entity 'Alein'\. Did you mean 'Alien'"):
        films.k_hop("Alein", 1)
    with pytest.raises(GraphQAError, match="no entity number -1"):
        films.k_hop([-1], 1)


def test_either_index_opens_as_the_other(indexed, family, family_triples, story):
    spelled = indexed([(r, h.title(), t.title()) for r, h, t in family_triples], index_triples)
    assert ConceptNet.load(spelled.index.folder).paths("lady", story) == family.paths("lady", story)
    assert KnowledgeGraph.load(family.index.folder).k_hop("Lady", 9).num_edges == 24
    released = KnowledgeGraph.load(Path(__file__).parents[1] / "released" / "v1" / "index")
    rows = [
        ("IsA", "present", "gift"),
        ("RelatedTo", "guest", "cake"),
        ("RelatedTo", "cake", "gift"),
    ]
    assert_holds(released, released.k_hop("guest", 3), rows, ["present", "gift", "guest", "cake"])


def test_a_damaged_array_is_named_before_any_search(indexed):
    folder = indexed([("R", "a", "b")], index_triples).index.folder
    for file in [*folder.glob("step_*"), *folder.glob("spelling*"), folder / "entity_starts.npy"]:
        whole = file.read_bytes()
        file.write_bytes(whole[:-1] + bytes([whole[-1] ^ 64]))
        with pytest.raises(GraphQAError, match=f"{file.name} is damaged"):
            KnowledgeGraph.load(folder).k_hop("a", 1)
        file.write_bytes(whole)


def test_code_compiles_where_numba_can_keep_no_cache(tmp_path):
    """Files stand where the cache folders would go, since permissions do not stop root."""
    (tmp_path / "__pycache__").touch()
    (tmp_path / "home").touch()
    (tmp_path / "loop.py").write_text(
        "import numba, pytest\n"
        "from graphqa.runtime.compiling import compiled\n"
        "def double(x): return 2 * x\n"
        "with pytest.raises(RuntimeError, match='no locator'): numba.njit(double, cache=True)\n"
        "print(compiled(double)(21))\n"
    )
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_"))}
    environment |= {
        "HOME": str(tmp_path / "home"),
        "PYTHONPATH": str(Path(*graphqa.__path__).parent),
    }
    assert (
        subprocess.check_output([sys.executable, tmp_path / "loop.py"], env=environment) == b"42\n"
    )
