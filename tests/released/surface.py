"""Describes the public surface of the installed graphqa: signatures, flags and settings.

Run it once for each release: `python -m tests.released.surface > tests/released/VERSION.json`.
"""

import dataclasses
import inspect
import json

import pydantic

import graphqa
import graphqa.metrics
import graphqa.nn
from graphqa.cli import main


def parameters(function):
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def members(cls):
    """What graphqa's own classes define, and not what they inherit from a library."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("graphqa")]
    names = {name for base in ours for name in vars(base)}
    generated = {"model_config", "model_post_init"}
    return sorted(name for name in names - generated if not name.startswith("_"))


def signatures():
    found = {}
    for module in (graphqa, graphqa.nn, graphqa.metrics):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            opaque = name in ("Run", "ConceptNet", "GraphQAError")  # made by `load`, or raised
            found[path] = parameters(value) if callable(value) and not opaque else []
            if not inspect.isclass(value):
                continue
            has_fields = dataclasses.is_dataclass(value) or issubclass(value, pydantic.BaseModel)
            fields = [own[0] for own in found[path]] if has_fields else []
            for member in sorted({*members(value)} - {*fields}):
                own = getattr(value, member)
                is_method = inspect.isfunction(own) or inspect.ismethod(own)
                found[f"{path}.{member}"] = parameters(own) if is_method else []
    return found


def flags():
    return {
        name: {
            parameter.opts[0]: {
                "required": parameter.required,
                "is_flag": getattr(parameter, "is_flag", False),
                "choices": list(getattr(parameter.type, "choices", [])),
            }
            for parameter in command.params
            if parameter.param_type_name == "option"
        }
        for name, command in main.commands.items()
    }


def settings():
    return {name: list(graphqa.recipe_settings(name)) for name in graphqa.recipes()}


if __name__ == "__main__":
    parts = {"signatures": signatures(), "flags": flags(), "settings": settings()}
    lines = (
        f'"{title}": {{\n' + ",\n".join(f' "{k}": {json.dumps(v)}' for k, v in part.items()) + "\n}"
        for title, part in parts.items()
    )
    print("{" + ",\n".join(lines) + "}")
