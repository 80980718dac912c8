"""Trains the retriever that ships: `python -m benchmarks.train_retriever [synonyms]`.

A first fit learns chains on Wikipedia, stories and articles. A second starts from its weights, and
adds news, regulation, science and generated questions of one hop. No conversation is trained on.
"""

import json
import random
import re
import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from torch_geometric.data import Data

import graphqa
from benchmarks.common import kept
from benchmarks.retriever_data import FIELDS, echo_stores, field_store, general_stores, wikipedia
from graphqa.corpus import synonyms
from graphqa.corpus.embedder import DEFAULT_ENCODER, load_embedder
from graphqa.corpus.terms import FLAG_BITS, encode, is_term
from graphqa.storage.formats import WEIGHTS
from graphqa.training.trained import SHIPPED

_FIRST = {"holdout": 0, "epochs": 4, "halve_every": 1, "dropout": 0.1}
_SECOND = _FIRST | {"epochs": 2, "learning_rate": 2e-3}
_general_stores, _echo_stores = cache(general_stores), cache(echo_stores)


@cache
def useful(store: Path) -> list[Data]:
    """A graph that holds no supporting passage teaches nothing."""
    return [graph for graph in graphqa.GraphDataset(store) if graph.y.any()]


def fitted_on(name: str, stores: Sequence[Path], graphs: Sequence[Data], **arguments: Any) -> Path:
    run = kept(f"retriever-run-{name}", stores, arguments)
    graphqa.fit(graphs, run, resume=True, **arguments)
    return run


def general(seed: int = 0, **settings: Any) -> Path:
    graphs = [graph for store in _general_stores() for graph in useful(store)]
    return fitted_on("general", _general_stores(), graphs, settings=_FIRST | settings, seed=seed)


def mixed(
    start: Path,
    fields: Iterable[str] = FIELDS,
    held_out: bool = False,
    share: float = 1,
    seed: int = 0,
    **settings: Any,
) -> Path:
    """With `held_out` it also trains on the questions that settings were chosen on.

    Args:
        share: Of the first fit's questions, which keep the network from forgetting chains.
    """
    stores = [field_store(field, held) for field in fields for held in {False, held_out}]
    stores += _echo_stores()
    graphs = [graph for store in stores for graph in useful(store)]
    earlier = [graph for store in _general_stores() for graph in useful(store)]
    graphs += random.Random(seed).sample(earlier, int(share * len(earlier)))
    name, settings = f"mixed-{share}", _SECOND | settings
    return fitted_on(name, stores, graphs, init=start, settings=settings, seed=seed)


def write_synonyms(count: int = 12_000, channels: int = 96) -> None:
    """The commonest stems of the training files, each as the encoder reads its commonest form."""
    examples = [example for example, _ in wikipedia()]
    texts = [*dict.fromkeys(d.text for e in examples for d in e.documents)]
    forms: dict[int, Counter[str]] = defaultdict(Counter)
    for text in texts + 2 * [example.question for example in examples]:
        for word in dict.fromkeys(re.findall(r"[^\W\d_]{2,}", text.lower())):
            if is_term(code := encode(word)[0]):
                forms[code >> FLAG_BITS][word] += 1
    terms = sorted(sorted(forms, key=lambda term: -forms[term].total())[:count])
    embed = load_embedder(DEFAULT_ENCODER).embed
    vectors = np.stack([embed(forms[term].most_common(1)[0][0]).vector for term in terms])
    vectors = normalize(PCA(channels, svd_solver="full").fit_transform(vectors))
    codes = (vectors * synonyms.LENGTH).round().clip(-127, 127).astype(np.int8, order="C")
    save_file({"terms": np.array(terms), "vectors": codes}, synonyms.TABLE)


def ship(run: Path) -> None:
    manifest = json.loads((run / "run.json").read_text())
    manifest["recipe"]["graphs.corpus"] = manifest["graphs"]["settings"]["corpus"] = "none"
    (SHIPPED["graph"] / "run.json").write_text(json.dumps(manifest) + "\n")
    shutil.copy(run / WEIGHTS, SHIPPED["graph"])


if __name__ == "__main__":
    if sys.argv[1:] == ["synonyms"]:  # stored retrievers depend on the table as it is
        write_synonyms()
    ship(mixed(general(), held_out=True))
