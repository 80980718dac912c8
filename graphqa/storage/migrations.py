"""How the stores and runs of earlier releases are read: their manifests, and their tensors.

Nothing else knows an old format. A folder is migrated as it is read, and stays as it was on disk.
"""

# ruff: noqa: SIM905

import json
from typing import Any

import numpy as np

from graphqa.storage.folders import Fields

# What version 1 did without saying so.
_V1_READER = {"cite": False, "weights": "fp32", "compare_apart": False}
_V1_READERS_BAG = {
    "channels": 64,
    "hidden_channels": 32,
    "hops": 3,
    "edge_types": 3,
    "dropout": 0.3,
    "mean_per_relation": True,
    "output_states": True,
    "use_place": True,
    "use_prior": True,
    "use_likeness": True,
    "vector_scale": 0.03,
}

# Until version 3, a rule could select a reader's passages, and a passage graph had no names.
_RULE_SETTINGS = {"chains", "rule_weights", "stemmer"}
_RULE_FIELDS = {"passage_x", "passage_odds", "passage_rank", "passage_parent", "num_passages"}
_V2_END = """topic title opening whole lower_case repeats early terms_near new_terms_near
    nearest_term""".split()
_V2_MEANING = "context context_best name name_best".split()
_V2_NAMES = {
    "x": """bm25 bm25_of_question cosine cosine_gap hybrid_gap bm25_rank cosine_rank hybrid_rank
        question_length graph_size question_names terms_held terms_in_title terms_in_phrase
        terms_in_sentence title_asked title_present length name_topic_share name_topic_rarity
        name_topic_capitals name_opening_share name_opening_rarity name_opening_capitals
        name_text_share name_text_rarity name_text_capitals name_total""".split(),
    "walk_x": "walk_direct walk_chance walk_rank".split(),
    "term_x": """term_share term_rarity term_capital term_in_name term_in_any_name term_position
        term_follows term_spread term_in_topic term_present""".split(),
    "matches": "match_count match_topic match_sentence match_synonym match_vector".split(),
    "edge_attr": [
        *"""pair_terms_added pair_terms_lost pair_cosine pair_entities pair_adjacent pair_document
        entity_rarity entity_exclusive entity_asked entity_asked_by_name entity_words
        entity_second""".split(),
        *(f"{end}_{name}" for end in ("source", "target") for name in _V2_END),
        *(f"meaning_{end}_{name}" for end in ("source", "target") for name in _V2_MEANING),
        "entity_whole",
        "entity_has_topic",
    ],
    "edge_type": "names named_by shares neighbours".split(),
}
_V2_NAMES_JSON = json.dumps(_V2_NAMES).encode()


def store_from_v1(fields: Fields) -> Fields:
    fields["graphs"] = fields.pop("blueprint")
    if fields["recipe"]["architecture"] == "reader":
        fields["recipe"] |= _V1_READER
    return fields


def run_from_v1(fields: Fields) -> Fields:
    fields = store_from_v1(fields)
    fields["recipe"]["holdout_seed"] = fields["seed"]
    fields["statistics"] = statistics = fields.pop("facts")
    if fields["recipe"]["architecture"] == "reader":
        fields["fingerprints"] = {"reader": statistics.pop("fingerprint")}
        statistics["bag_settings"] = _V1_READERS_BAG
    return fields


def store_from_v2(fields: Fields) -> Fields:
    recipe, graphs = fields["recipe"], fields["graphs"]
    layout = graphs["layout"]
    if "rule_weights" in graphs["settings"] or fields["format_version"] == 1:
        for name in _RULE_SETTINGS:
            graphs["settings"].pop(name, None)
            recipe.pop(f"graphs.{name}" if fields["format_version"] > 1 else name, None)
        channels = layout.get("channels", {})
        layout["channels"] = {name: channels[name] for name in channels.keys() - _RULE_FIELDS}
    if "walk_x" in layout.get("channels", {}):
        layout["feature_names"] = _V2_NAMES
    for name in {"selection", "model.selection"} & recipe.keys():
        if recipe["architecture"] == "reader" and recipe[name] in ("rule", "learned"):
            recipe[name] = "retriever"
    return fields


def run_from_v2(fields: Fields) -> Fields:
    statistics = fields["statistics"]
    if fields["recipe"]["architecture"] == "reader":
        statistics["parts"] = [part for part in statistics["parts"] if part != "scorer"]
    if fields["recipe"]["architecture"] == "kgqa":
        statistics["words"] = None  # it took every word for one that it knew
        fields["recipe"] |= {"model.least_probability": 0.1, "model.wording": 0.0}
        fields["fingerprints"] = {"lexicon": fields["fingerprints"]["word_encoder"]}
    return store_from_v2(fields)


def index_from_v1(fields: Fields) -> Fields:
    """Version 2 may hold more arrays, which its checksums name."""
    return fields


def migrated_graph(graph: dict[str, Any], manifest: Fields) -> dict[str, Any]:
    """The tensors of one graph of a store, given what `read_fields` gave for the store."""
    if manifest["format_version"] < 3 and "walk_x" in graph:
        graph["feature_names.json"] = np.frombuffer(bytearray(_V2_NAMES_JSON), np.uint8)
    return graph


def migrated_weights(tensors: dict[str, Any], manifest: Fields) -> dict[str, Any]:
    """A run's weights or its checkpoint, given what `read_fields` gave for the run.

    A resumed fit writes these before its manifest, so a migration must leave new ones alone.
    """
    if manifest["format_version"] < 3 and manifest["recipe"]["architecture"] == "reader":
        tensors = _without_scorer(tensors)
    if manifest["format_version"] < 3 and manifest["recipe"]["architecture"] == "kgqa":
        tensors = _with_selections(tensors)
    return tensors


def _with_selections(tensors: dict[str, Any]) -> dict[str, Any]:
    """A planner of paths is one that ignores classes, never selects or counts, and is always sure.

    The new weights come last, so Adam's moments keep their numbers.
    """
    added: dict[str, Any] = {}
    for prefix in [key.removesuffix("embed.weight") for key in tensors if "embed.weight" in key]:
        embed, attend, keys = (tensors[f"{prefix}{n}.weight"] for n in ("embed", "attend", "keys"))
        width, channels = embed.shape
        added |= {
            f"{prefix}word_doubt.weight": embed.new_zeros(4096, 1),
            f"{prefix}topic_class.weight": embed.new_zeros(width, channels + 1),
            f"{prefix}attend_selection.weight": embed.new_zeros(attend.shape),
            f"{prefix}selection.weight": embed.new_zeros(4, width),
            f"{prefix}selection.bias": embed.new_full([4], -20),
            f"{prefix}selection_keys.weight": embed.new_zeros(4 * width, keys.shape[1]),
            f"{prefix}outcome.weight": embed.new_zeros(2, width),
            f"{prefix}outcome.bias": embed.new_tensor([-20, 20]),
        }
    return added | tensors


def _without_scorer(tensors: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint numbers Adam's moments by parameter: the adapters', the scorer's, the rest."""
    first, count = (
        sum(key.startswith(f"weights/{part}.") for key in tensors) for part in ("lm", "scorer")
    )
    kept = {}
    for key, tensor in tensors.items():
        group, _, name = key.rpartition("/")
        if group.startswith("adam") and (number := int(group.removeprefix("adam"))) >= first:
            if number >= first + count:
                kept[f"adam{number - count}/{name}"] = tensor
        elif not name.startswith("scorer."):
            kept[key] = tensor
    return kept
