"""The `Data` that holds all that is built for one question, and its form in a store."""

import json
from collections.abc import Mapping, Set
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from graphqa.errors import GraphQAError
from graphqa.storage.shards import text_to_tensor

#: Tensors as a store keeps them: narrow, and with rows first.
Fields = dict[str, Tensor]

# These number concepts, so a batch shifts them by its concepts and not by its nodes.
_CONCEPT_NUMBERS = ("concept_edge_index", "path_concept", "place_concept")
_JSON = ".json"


class QuestionGraph(Data):
    """A graph as a `GraphDataset` gives it. The manual's page on graphs lists the fields."""

    def feature(self, name: str) -> Tensor:
        """The column of that name, from the field that `feature_names` lists it under."""
        for field in ("x", "walk_x", "edge_attr", "term_x"):
            if name in (names := self.get("feature_names", {}).get(field, ())):
                return self[field][:, names.index(name)]
        raise GraphQAError(f"The graph has no feature '{name}'. Its `feature_names` lists them.")

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        if key in _CONCEPT_NUMBERS and "concept_x" in self:
            return len(self.concept_x)
        return super().__inc__(key, value, *args, **kwargs)


def from_fields(fields: Mapping[str, Tensor]) -> QuestionGraph:
    values: dict[str, Any] = {}
    for name, tensor in fields.items():
        if name.endswith(_JSON):
            values[name.removesuffix(_JSON)] = json.loads(tensor.numpy().tobytes())
        elif name == "concepts":  # as format version 1 has them
            values[name] = [*filter(None, tensor.numpy().tobytes().decode().split("\n"))]
        else:
            wide = torch.float if tensor.is_floating_point() else torch.long
            own = tensor.to(torch.bool if tensor.dtype == torch.bool else wide, copy=True)
            values[name] = own.T.contiguous() if _is_edge_list(name, own) else own
    values["num_nodes"] = int(values["num_nodes"]) if "num_nodes" in values else len(values["doc"])
    return QuestionGraph(**values)


def to_fields(graph: Data, half_precision: Set[str]) -> Fields:
    fields = {"num_nodes": torch.tensor([graph.num_nodes or 0])}
    for name, value in graph.items():
        if isinstance(value, Tensor):
            tensor = torch.atleast_1d(value.detach().cpu())
            if tensor.is_floating_point():
                tensor = tensor.half() if name in half_precision else tensor.float()
            elif tensor.dtype == torch.long and (narrow := tensor.int()).long().equal(tensor):
                tensor = narrow
            fields[name] = tensor.T if _is_edge_list(name, tensor) else tensor
        elif name != "num_nodes":
            try:
                fields[name + _JSON] = text_to_tensor(json.dumps(value))
            except TypeError as error:
                raise GraphQAError(f"A store cannot hold the field '{name}': {error}.") from error
    return fields


def channels_of(graph: Data) -> dict[str, int]:
    """The width of each tensor that describes nodes, edges or words."""
    return {
        name: value.size(1) if value.dim() > 1 else 1
        for name, value in graph.items()
        if isinstance(value, Tensor) and name not in ("y", "edge_type") and "index" not in name
    }


def _is_edge_list(name: str, tensor: Tensor) -> bool:
    return "index" in name and tensor.dim() == 2  # PyG too joins these along their last axis
