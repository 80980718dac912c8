"""The small networks that ship as JSON beside this file. `benchmarks.trust` fits them."""

import json
from functools import cache
from importlib.resources import files

import numpy as np


def probabilities(name: str, features: np.ndarray) -> np.ndarray:
    """What the network of this name gives for each row. With one layer, it is a logistic model."""
    *hidden, (weight, bias) = _layers(name)
    for own_weight, own_bias in hidden:
        features = np.maximum(features @ own_weight + own_bias, 0)
    return (1 + np.tanh((features @ weight + bias)[:, 0] / 2)) / 2  # a sigmoid with no overflow


@cache
def _layers(name: str) -> list[tuple[np.ndarray, np.ndarray]]:
    stored = json.loads((files(__package__) / f"{name}.json").read_text("utf-8"))
    return [(np.array(layer["weight"]), np.array(layer["bias"])) for layer in stored["layers"]]
