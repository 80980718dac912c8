"""Every setting of every shipped recipe changes what the public calls give, on toy data.

A setting is tried once for its class, with the first recipe of `SETUPS` that has it. A switch, a
choice or a number is given another value by rule; any other needs a line in `CASES`.
"""

import json
import shutil
from functools import cache
from itertools import count
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest
import torch
import transformers

import graphqa
from benchmarks.kinship import family_questions, family_triples
from graphqa import GraphDataset
from graphqa.datasets.generated import party_examples
from graphqa.training.recipe import Recipe, recipe_names

QUICK = {"epochs": 1, "holdout": 0, "batch_size": 3}
SLOW = {"epochs": 3, "holdout": 0.3, "learning_rate": 1e-5}  # the loss falls, and the score stays
NARROW = {f"{part}_channels": 4 for part in ("word", "lstm", "decoder", "attention", "graph")}
# What each recipe is built and trained with. Names in braces are files of the fixture `toys`.
SETUPS = {
    "noic": (
        "{tales}",
        {"encoder": "{bert}", "conceptnet": "{index}", "names": "capitals", "min_contexts": 1}
        | {"min_count": 2, **NARROW},
    ),
    "bag": ("{party}", {"encoder": "{bert}", "channels": 8}),
    "commonsense": ("{choices}", {"encoder": "{bert}", "knowledge": "{index}"}),
    "kgqa": ("{kin}", {"encoder": "{bert}", "knowledge": "{family}"}),
    "retriever": ("{notes}", {}),
    "evidence": ("{tales}", {"embedder": "{bert}", "conceptnet": "{index}", "channels": 8}),
    "reader": (
        "{notes}",
        {"model": "{t5}", "max_answer_tokens": 3, "weights": "fp32", "graph": "both"},
    ),
}
# By role and name, or by recipe too: its other value, and the settings without which it is idle.
CASES = {
    "evidence model.path_dropout": (0.99, {}),
    "graphs.encoder": ("{other-bert}", {}),
    "graphs.embedder": ("{other-bert}", {}),
    "graphs.word_vectors": ("{glove}", {}),
    "graphs.conceptnet": ("{other-index}", {}),
    "commonsense graphs.knowledge": ("{other-index}", {}),
    "kgqa graphs.knowledge": ("{other-family}", {}),
    "retriever graphs.knowledge": ("{family}", {}),
    "graphs.max_degree": (1, {"max_edges": 40}),
    "graphs.max_edges": (5, {}),
    "model.least_probability": (0, {}),
    "training.least_steps": (9, {}),
    "graphs.corpus": ("{corpus}", {}),
    "graphs.max_context_tokens": (3, {}),
    "graphs.max_paths": (1, {}),
    "graphs.max_concepts": (1, {}),
    "graphs.passages": (8, {}),
    "model.edge_groups": ("sentence", {}),
    "model.node_features": ("anchor", {}),
    "model.use_tags": (False, {"tags": True}),
    "model.memory": ("paths", {}),
    "model.steering": (50, {}),
    "model.focus_tokens": (3, {}),
    "model.length_penalty": (10, {"epochs": 6, "learning_rate": 0.1, "average": 0}),
    "model.min_contexts": (3, {}),
    "model.max_answer_tokens": (1, {}),
    "model.fine_tune_rate": (0.5, {"fine_tune": True}),
    "model.max_relations": (1, {}),
    "model.beam": (1, {}),
    "model.ignore": ("walk_*", {}),
    "model.reading_share": (1, {}),
    "model.retriever": ("bm25", {}),
    "reader.model": ("{other-t5}", {}),
    "reader.prompt": ("{{question}} {{context}}", {}),
    "reader.max_tokens": (64, {}),
    "training.patience": (1, SLOW),
    "training.monitor": ("loss", SLOW),
    "training.bucket_batches": (1, {}),
    "training.holdout": (0.3, {}),
    "training.holdout_seed": (1, {"holdout": 0.3}),
    "training.halve_every": (1, {"epochs": 2}),
    "training.clip": (1e-3, {}),
    "training.average": (0, {}),
}
# These need a server, or a model that can really read.
TESTED_ELSEWHERE = {
    "reader.instruction": "test_an_endpoint_and_a_name_are_enough",
    "model.reader": "test_settings_that_cannot_work_are_refused",
    "model.evidence": "test_a_run_is_built_fitted_and_then_steers",
    "model.embedder": "test_the_embedder_may_be_a_folder_but_no_other_model",
    "model.reranker": "test_mistakes_get_one_message",
    "reader.compare_apart": "test_the_setting_compare_apart_reads_each_side",
    "reader.steering": "test_each_prompts_bias_steers_what_is_written_and_chosen",
    "reader.timeout": "test_a_fault_is_named_and_the_key_is_not",
    "reader.retries": "test_a_fault_is_named_and_the_key_is_not",
    "reader.concurrent_requests": "test_concurrent_replies_keep_their_order",
}


def shipped_settings():
    found = {}
    for name in dict.fromkeys([*SETUPS, *recipe_names()]):
        for role, part in Recipe.load(name).parts.items():
            for key in part.model_dump():
                found.setdefault((type(part), key), (name, f"{role}.{key}"))
    return list(found.values())


def other_value(recipe, setting, given):
    role, key = setting.split(".")
    part = Recipe.load(recipe).updated(given).parts[role]
    kind, value = type(part).model_fields[key].annotation, getattr(part, key)
    if get_origin(kind) is Literal:
        return next(choice for choice in get_args(kind) if choice != value)
    if isinstance(value, bool):
        return not value
    assert isinstance(value, int | float), f"{setting} of {recipe} needs a line in CASES"
    return value / 2 or 0.5 if isinstance(value, float) else value // 2 or value + 1


@pytest.fixture(scope="module")
def toys(tmp_path_factory, tiny_models, write_lines):
    folder = tmp_path_factory.mktemp("toys")
    triples = ["RelatedTo lady mother", "HasA mother daughter", "IsA daughter child"]
    triples += ["AtLocation mother house", "UsedFor pump water", "AtLocation water house"]
    triples += ["RelatedTo lady house", "HasA house pump", "RelatedTo child water"]
    triples += ["HasA lady daughter", "HasA lady pump", "IsA ice_cream food", "HasA child food"]
    family = family_triples(1)
    for name, index, rows in [
        ("index", graphqa.index_conceptnet, [triple.split() for triple in triples]),
        ("family", graphqa.index_triples, family),
    ]:
        for own, kept in [(name, rows), (f"other-{name}", rows[::2])]:
            (folder / f"{own}.tsv").write_text("".join("\t".join(row) + "\n" for row in kept))
            index(folder / f"{own}.tsv", folder / own)
    (folder / "glove").write_text("the 1 2\nmother 3 1\npresent 0 1\n")
    t5 = transformers.T5ForConditionalGeneration.from_pretrained(tiny_models / "t5")
    t5.shared.weight.data.neg_()
    t5.save_pretrained(shutil.copytree(tiny_models / "t5", folder / "other-t5"))

    party = [*party_examples(9, seed=0)]
    story = ["The mother left Tarn. Her daughters ate ice cream in the house.", "Ylva has a pump."]
    story += ["A child of the Hanseatic League drew water for the daughter, and sold it in Vell."]
    asked = {
        "Who is the lady?": ["the mother", "Ylva"],
        "What food did the ladies eat?": ["ice cream"],
        "Where is the lady with the pump?": ["in the house", "Tarn"],
        "What did the child of the mother draw?": ["water for the daughter"],
    }
    tales = [
        {"question": question, "documents": story[n % 2 :], "answers": answers}
        for n, (question, answers) in enumerate(asked.items())
    ]
    choices = [
        {"question": question, "candidates": ["house", "water", "mother"], "answers": ["house"]}
        for question in asked
    ]
    notes = [
        {**record, "supporting": [0, 1], "candidates": record["candidates"] * (n % 2)}
        for n, record in enumerate(party[:4])
    ]
    texts = [text for record in party for text in record["documents"]]
    graphqa.index_documents(write_lines({"text": text} for text in texts), folder / "corpus")
    files = {"party": party, "choices": choices, "notes": notes}
    files |= {"tales": [*tales, tales[0] | {"candidates": ["Ylva", "pumps"], "answers": ["Ylva"]}]}
    files |= {"kin": family_questions(family, 6, seed=0)}
    paths = {path.name: path for path in [*folder.iterdir(), *tiny_models.iterdir()]}
    return paths | {name: write_lines(records) for name, records in files.items()}


@pytest.fixture(scope="module")
def outcome(toys, tmp_path_factory):
    """The graphs that some settings give or, if they `train`, the weights and the predictions."""
    folder, numbers = tmp_path_factory.mktemp("outcomes"), count()

    @cache
    def store(recipe, settings):
        out, data = folder / str(next(numbers)), SETUPS[recipe][0].format_map(toys)
        graphqa.build_graphs(data, out, recipe=recipe, settings=json.loads(settings))
        return out

    @cache
    def outcome(recipe, train, **changes):
        given = SETUPS[recipe][1] | QUICK | changes
        given = {k: v.format_map(toys) if isinstance(v, str) else v for k, v in given.items()}
        whole = Recipe.load(recipe).updated(given).full_dict()
        own = {k: v for k, v in whole.items() if k.startswith(("graphs.", "encoder.", "descr"))}
        graphs = GraphDataset(store(recipe, json.dumps(own)))
        if not train:
            return [plain(graph.to_dict()) for graph in graphs]
        out = folder / str(next(numbers))
        run = graphqa.fit(graphs, out, settings=given)
        epochs = graphqa.info(out)["epochs"]
        return plain(run.model.trained_parameters()), run.predict(graphs), epochs

    return outcome


def plain(fields):
    fields.pop("query_x", None)  # its last bits depend on which words were encoded together
    return {k: repr(v.tolist() if isinstance(v, torch.Tensor) else v) for k, v in fields.items()}


@pytest.mark.parametrize(("recipe", "setting"), shipped_settings())
def test_a_setting_changes_something(outcome, recipe, setting):
    if test := TESTED_ELSEWHERE.get(setting):
        assert any(
            f"def {test}(" in f.read_text() for f in Path(__file__).parents[1].glob("*/*.py")
        )
        return
    assert recipe in SETUPS, f"{recipe} has settings of its own, and needs a line in SETUPS"
    case = CASES.get(f"{recipe} {setting}") or CASES.get(setting)
    value, needed = case or (other_value(recipe, setting, SETUPS[recipe][1] | QUICK), {})
    changed = any(
        outcome(recipe, train, **needed) != outcome(recipe, train, **needed, **{setting: value})
        for train in ((False, True) if setting.startswith("graphs.") else (True,))
    )
    assert changed, f"{setting}={value} changes nothing in {recipe}"


@pytest.mark.parametrize("recipe", SETUPS)
def test_nothing_changes_by_itself(outcome, recipe):
    assert outcome(recipe, True, description="Again") == outcome(recipe, True)
    assert outcome(recipe, False, description="Again") == outcome(recipe, False)
