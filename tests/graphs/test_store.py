import errno
import json
import shutil
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
from torch_geometric.data.storage import GlobalStorage
from torch_geometric.loader import DataLoader
from torch_geometric.nn import RGCNConv

from graphqa import GraphDataset, GraphQAError, build_graphs, info
from graphqa.graphs import store as writing
from graphqa.storage import shards
from graphqa.storage.files import sole_writer
from graphqa.text.encoders import HubEncoder
from graphqa.text.tokens import tokenize

NO_VECTORS = {"encoder": "none"}
AWKWARD = [
    {
        "question": "Where is Ada?",
        "documents": ["Ada  née Öst is in Tarn, or Oss.", "", "tarn"],
        "candidates": ["Tarn", "Oss", "Tarn", "Ulm"],
        "answers": ["Tarn"],
    },
    {"question": "x", "documents": ["Nothing."], "candidates": ["a", "b"], "answers": ["b"]},
    {"question": "y", "documents": ["word " * 10_000 + "c++ (x"], "candidates": ["c++ (x", "z"]},
]


@pytest.fixture(scope="module")
def awkward(write_lines, tiny_models, tmp_path_factory):
    out = tmp_path_factory.mktemp("stores") / "a store"
    return out, build_graphs(write_lines(AWKWARD), out, settings={"encoder": tiny_models / "bert"})


def files_of(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_graph_has_its_mentions_edges_and_label(awkward, tiny_models):
    dataset = GraphDataset(awkward[0])
    graph, example = dataset[0], dataset.example(0)
    spans = zip(graph.doc.tolist(), graph.span.tolist(), strict=True)
    assert [example.documents[d].content[a:b] for d, (a, b) in spans] == ["Tarn", "Oss", "tarn"]
    assert (graph.entity.tolist(), graph.y.tolist()) == ([1, 0, 1], [1])
    assert graph.edge_index.tolist() == [[0, 1, 0, 2], [1, 0, 2, 0]]
    assert graph.edge_type.tolist() == [0, 0, 1, 1]
    assert GraphDataset(awkward[0], complement=True)[0].edge_type.bincount().tolist() == [2, 2, 2]
    assert "edge_index" not in GraphDataset(awkward[0], edges=False)[0]
    [words] = HubEncoder(str(tiny_models / "bert")).encode([tokenize(example.documents[0].text)])
    assert_close(graph.x[0], words[5], atol=2e-3, rtol=2e-3)


def test_the_summary_counts_what_is_missing(awkward):
    assert awkward[1] == {
        "examples": 3,
        "nodes": 4,
        "candidates": 7,
        "candidates_without_mention": 4,
        "answers_without_mention": 1,
        "empty: their documents mention no entity": 1,
        "skipped": 0,
    }


def test_a_batch_gives_pygs_layer_what_its_graphs_give_alone(awkward):
    dataset, conv = GraphDataset(awkward[0]), RGCNConv(16, 4, 2)
    assert [(graph.num_nodes, graph.num_edges) for graph in dataset] == [(3, 4), (0, 0), (1, 0)]
    [batch] = DataLoader(dataset[[2, 1, 0]], batch_size=3)
    alone = [conv(graph.x, graph.edge_index, graph.edge_type) for graph in dataset[[2, 1, 0]]]
    assert_close(conv(batch.x, batch.edge_index, batch.edge_type), torch.cat(alone))


def test_torch_saves_and_loads_a_graph_without_unpickling_more_of_graphqa(awkward, tmp_path):
    graph = GraphDataset(awkward[0])[0]
    torch.save(graph, tmp_path / "graph.pt")
    with torch.serialization.safe_globals(
        [type(graph), GlobalStorage, DataEdgeAttr, DataTensorAttr]
    ):
        assert_close(torch.load(tmp_path / "graph.pt").to_dict(), graph.to_dict())


def test_changing_a_graph_does_not_change_the_store(awkward):
    dataset = GraphDataset(awkward[0])
    dataset[0].y.fill_(9)
    assert dataset[0].y.tolist() == [1]


@pytest.mark.parametrize("recipe", ["bag", "noic", "reader"])
def test_gold_reaches_no_field_but_the_label(write_lines, tales, tmp_path, recipe):
    texts = ["The mother, Ylva Brand, left Tarn.", "Ada Holt has a daughter in Oss."]
    question = {"question": "Where is the lady Ylva Brand from?", "documents": texts}
    questions = [question | {"candidates": ["Tarn", "Oss"]}, question]
    golds = [{}, {"answers": ["Tarn"], "supporting": [0]}, {"answers": ["Oss"], "supporting": [1]}]
    data = write_lines(question | gold for gold in golds for question in questions)
    settings = NO_VECTORS | {"names": "capitals"}
    build_graphs(data, tmp_path / "s", recipe=recipe, conceptnet=tales[1], settings=settings)
    graphs = [graph.to_dict() for graph in GraphDataset(tmp_path / "s")]
    assert [graph.pop("y").item() for graph in graphs] == [-1, -1, 1, -1, 0, -1]
    assert len({tuple(graph.pop("concepts")) for graph in graphs}) == 1
    assert all(graph["num_nodes"] > 1 for graph in graphs)
    assert_close(graphs[2:], graphs[:2] * 2, atol=0, rtol=0)


def test_a_story_is_encoded_and_stored_once(write_lines, tiny_models, tmp_path, monkeypatch):
    encoded, encode = [], HubEncoder.encode
    monkeypatch.setattr(
        HubEncoder, "encode", lambda self, texts: encoded.extend(texts) or encode(self, texts)
    )
    story = "Then Ada walked on. " * 400
    for count in (1, 30):
        records = [{"question": f"Why {i}?", "documents": [story]} for i in range(count)]
        build_graphs(
            write_lines(records),
            tmp_path / str(count),
            recipe="mhpgm",
            settings={"encoder": tiny_models / "bert"},
        )
    assert [tokens.text for tokens in encoded].count(story) == 2
    assert info(tmp_path / "30")["bytes"] < 1.3 * info(tmp_path / "1")["bytes"]


def test_concepts_batch_by_their_own_numbers(tales, tmp_path):
    build_graphs(tales[0], tmp_path / "s", conceptnet=tales[1], settings=NO_VECTORS)
    dataset = GraphDataset(tmp_path / "s")
    [batch] = DataLoader(dataset, batch_size=5)
    names = [name for own in batch.concepts for name in own]
    pairs = {(names[a], names[b]) for a, b in batch.concept_edge_index.T.tolist()}
    assert {("lady", "mother"), ("pump", "water"), ("food", "ice_cream")} <= pairs
    graph = dataset[2]
    [(start, end)] = graph.place_position.tolist()
    assert (
        dataset.example(2)
        .documents[0]
        .text[graph.context_span[start, 0] : graph.context_span[end - 1, 1]]
        == "ice cream"
    )


def test_paths_that_the_model_will_not_read_are_said_to_be_so(party, tales, tmp_path, cli):
    arguments = [party, "--conceptnet", tales[1], "--set", "encoder=none", "--overwrite"]
    for recipe in ("bag", "noic"):
        said = cli("build-graphs", *arguments, "--recipe", recipe, "--out", tmp_path / "s").stderr
        assert ("does not read the paths of --conceptnet" in said) == (recipe == "bag")
    unread = ["--recipe", "noic", "--set", "memory=none", "--out", tmp_path / "s"]
    assert "noic with memory=paths" in cli("build-graphs", *arguments, *unread).stderr


def test_a_cut_context_is_counted_and_said(tales, tmp_path, cli):
    settings = ["--set", "encoder=none", "--set", "max_context_tokens=12"]
    summary = cli("build-graphs", tales[0], "--out", tmp_path / "s", *settings).stdout
    assert "Cut 2 contexts at max_context_tokens, by 6 tokens" in summary  # of 16 and 14


def test_bad_input_leaves_no_store_and_harms_no_old_one(awkward, write_lines, tmp_path, cli):
    bad = write_lines([*AWKWARD, {**AWKWARD[0], "answers": ["Rome"]}])
    cli("build-graphs", bad, "--out", tmp_path / "new", fails="line 4: the answer 'Rome'")
    assert not (tmp_path / "new").exists()
    before = files_of(awkward[0])
    cli("build-graphs", bad, "--out", awkward[0], fails="exists.*--overwrite")
    cli("build-graphs", bad, "--out", awkward[0], "--overwrite", fails="Rome")
    cli("build-graphs", bad, "--out", bad.parent, "--overwrite", fails="is no store")
    assert files_of(awkward[0]) == before
    result = cli(
        "build-graphs", bad, "--out", tmp_path / "new", "--skip-invalid", "--set", "encoder=none"
    )
    assert "3 examples" in result.stdout
    assert "Skipped 1 invalid" in result.stdout


def test_a_full_disk_is_named_and_the_build_goes_on_afterwards(party, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "_EXAMPLES", 6)
    build_graphs(party, tmp_path / "unbroken", settings=NO_VECTORS)
    write = Path.write_bytes

    def fill_up(path, content):
        if "shard-00002" in path.name:
            write(path, content[:99])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        with pytest.raises(GraphQAError, match=r"shard-00002.safetensors: No space left"):
            build_graphs(party, tmp_path / "out", settings=NO_VECTORS)
    with pytest.raises(GraphQAError, match="unfinished"):
        GraphDataset(tmp_path / "out")

    written, write_shard = [], writing.write_shard
    monkeypatch.setattr(
        writing,
        "write_shard",
        lambda path, items: written.append(path.stem) or write_shard(path, items),
    )
    build_graphs(party, tmp_path / "out", settings=NO_VECTORS)
    assert written == ["shard-00002", "shard-00003"]
    assert files_of(tmp_path / "out") == files_of(tmp_path / "unbroken")


def test_a_second_writer_is_turned_away(party, tmp_path):
    with sole_writer(tmp_path / "out"), pytest.raises(GraphQAError, match="Another process"):
        build_graphs(party, tmp_path / "out", settings=NO_VECTORS)


def test_damage_and_other_versions_are_named(awkward, tmp_path, cli):
    store = shutil.copytree(awkward[0], tmp_path / "copy")
    shard = store / "shard-00000.safetensors"
    shard.write_bytes(shard.read_bytes()[:-1] + b"\xff")
    with pytest.raises(GraphQAError, match=r"shard-00000.safetensors is damaged"):
        GraphDataset(store)[0]
    cli("info", store, fails="is damaged")
    (store / "store.json").write_text(json.dumps({"format_version": 99}))
    cli("info", store, fails="format version 99")
