"""Reads ELMo's official options and weights, and checks each against the other."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import torch
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError
from torch import Tensor

from graphqa.errors import GraphQAError, first_problem
from graphqa.storage.files import file_fingerprint

_HOW_TO_GET = (
    "`graphqa download elmo` fetches both files from "
    "https://s3-us-west-2.amazonaws.com/allennlp/models/elmo/2x4096_512_2048cnn_2xhighway/."
)
_CHARACTERS = 261  # the bytes and five marks


class _Embedding(BaseModel):
    dim: PositiveInt


class _CharCnn(BaseModel):
    activation: Literal["relu", "tanh"]
    embedding: _Embedding
    filters: list[tuple[PositiveInt, PositiveInt]] = Field(min_length=1)  # width, how many
    max_characters_per_token: int = Field(ge=3)
    n_highway: NonNegativeInt


class _Lstm(BaseModel):
    cell_clip: float | None = None
    dim: PositiveInt
    n_layers: PositiveInt
    proj_clip: float | None = None
    projection_dim: PositiveInt
    use_skip_connections: bool


class Options(BaseModel):
    char_cnn: _CharCnn
    lstm: _Lstm


class Affine(NamedTuple):
    weight: Tensor  # [inputs, outputs]; for a convolution [outputs, inputs, width]
    bias: Tensor  # [outputs]


class Highway(NamedTuple):
    gate: Affine
    transform: Affine


class LstmLayer(NamedTuple):
    gates: Affine  # from [input; state] to the input gate, candidate, forget gate and output gate
    projection: Tensor  # [cells, width]


@dataclass(frozen=True)
class Weights:
    characters: Tensor  # [characters, embedding]
    convolutions: list[Affine]
    highways: list[Highway]
    projection: Affine
    rightward: list[LstmLayer]
    leftward: list[LstmLayer]


def read_elmo(folder: Path, device: torch.device) -> tuple[Options, Weights, str]:
    """The options, the weights, and a fingerprint of both."""
    options_path = _only_file(folder, "*options.json")
    weights_path = _only_file(folder, "*weights.hdf5")
    options = _read_options(options_path)
    try:
        import h5py
    except ImportError:
        raise GraphQAError("ELMo's weights need h5py: pip install h5py.") from None

    def read(name: str, *shape: int) -> Tensor:
        found = getattr(file.get(name), "shape", "missing")
        if found != shape:
            raise GraphQAError(
                f"{weights_path} does not go with {options_path.name}: '{name}' is {found}, "
                f"and should have the shape {shape}. {_HOW_TO_GET}"
            )
        return torch.tensor(file[name][()], dtype=torch.float32, device=device)

    try:
        with h5py.File(weights_path, "r") as file:
            weights = _gather_weights(options, read)
    except OSError as error:
        raise GraphQAError(f"Cannot read {weights_path}: {error}. {_HOW_TO_GET}") from error
    both = options.model_dump_json() + file_fingerprint(weights_path)
    return options, weights, hashlib.sha256(both.encode()).hexdigest()


def _only_file(folder: Path, pattern: str) -> Path:
    if not folder.is_dir():
        cause = "is a file: name the folder of ELMo's two" if folder.exists() else "does not exist"
        raise GraphQAError(f"{folder} {cause}. {_HOW_TO_GET}")
    paths = sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))
    if not paths:
        raise GraphQAError(f"{folder} has no {pattern}. {_HOW_TO_GET}")
    if len(paths) > 1:
        names = ", ".join(path.name for path in paths)
        raise GraphQAError(f"{folder} has several {pattern} ({names}). Give each model a folder.")
    return paths[0]


def _read_options(path: Path) -> Options:
    try:
        return Options.model_validate(json.loads(path.read_bytes()))
    except ValidationError as error:
        raise GraphQAError(f"{path}: {first_problem(error)}. {_HOW_TO_GET}") from error
    except (OSError, ValueError) as error:
        raise GraphQAError(f"Cannot read {path} as JSON: {error}. {_HOW_TO_GET}") from error


def _gather_weights(options: Options, read: Callable[..., Tensor]) -> Weights:
    cnn, lstm = options.char_cnn, options.lstm
    features = sum(count for _, count in cnn.filters)

    def affine(group: str, name: str, outputs: int) -> Affine:
        return Affine(
            read(f"{group}/W_{name}", features, outputs), read(f"{group}/b_{name}", outputs)
        )

    def convolution(number: int, width: int, count: int) -> Affine:
        weight = read(f"CNN/W_cnn_{number}", 1, width, cnn.embedding.dim, count)
        return Affine(weight[0].permute(2, 1, 0).contiguous(), read(f"CNN/b_cnn_{number}", count))

    def highway(group: str) -> Highway:
        return Highway(affine(group, "carry", features), affine(group, "transform", features))

    def lstm_layer(direction: int, layer: int) -> LstmLayer:
        group = f"RNN_{direction}/RNN/MultiRNNCell/Cell{layer}/LSTMCell"
        weight = read(f"{group}/W_0", 2 * lstm.projection_dim, 4 * lstm.dim)
        bias = read(f"{group}/B", 4 * lstm.dim)
        bias.view(4, -1)[2] += 1  # TensorFlow adds this to the forget gate, and does not store it
        projection = read(f"{group}/W_P_0", lstm.dim, lstm.projection_dim)
        return LstmLayer(Affine(weight, bias), projection)

    return Weights(
        characters=read("char_embed", _CHARACTERS, cnn.embedding.dim),
        convolutions=[convolution(number, *size) for number, size in enumerate(cnn.filters)],
        highways=[highway(f"CNN_high_{number}") for number in range(cnn.n_highway)],
        projection=affine("CNN_proj", "proj", lstm.projection_dim),
        rightward=[lstm_layer(0, layer) for layer in range(lstm.n_layers)],
        leftward=[lstm_layer(1, layer) for layer in range(lstm.n_layers)],
    )
