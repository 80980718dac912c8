"""The parts that a recipe can name, graphqa's and anyone's alike, and their settings."""

import logging
import pkgutil
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict

from graphqa.errors import GraphQAError

logger = logging.getLogger(__name__)

_Part = TypeVar("_Part", bound=type)


def split_names(names: Any) -> Any:
    """A list as it is typed on a command line: `a,b`, or `none`."""
    if not isinstance(names, str):
        return names
    return [] if names == "none" else names.replace(",", " ").replace("+", " ").split()


Names = Annotated[tuple[str, ...], BeforeValidator(split_names)]


class Settings(BaseModel):
    """The typed, frozen settings of one part. The docstring under a field is its help.

    Stores and runs are read with these classes, so a new field needs a default that keeps what
    was written before it as it was.

    Attributes:
        adjustable: The fields that may still change once the graphs are built or the model is
            trained, such as the place of a file.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )
    adjustable: ClassVar[frozenset[str]] = frozenset()


class Registry:
    """The classes of one kind of part, by name.

    What is imported never depends on the name that is asked for, so a run or a store from someone
    else cannot make graphqa import anything.
    """

    def __init__(self, kind: str, package: str) -> None:
        self._kind, self._package = kind, package
        self._parts: dict[str, Any] = {}

    def register(self, name: str) -> Callable[[_Part], _Part]:
        def decorate(part: _Part) -> _Part:
            if not part.__module__.startswith("graphqa."):
                _import_modules(self._package)  # or one of ours would be told that it came second
            holder = _full_name(self._parts.get(name, part))
            if holder != _full_name(part):
                raise GraphQAError(f"The {self._kind} '{name}' is {holder}. Choose another name.")
            self._parts[name] = part
            return part

        return decorate

    def all(self) -> dict[str, Any]:
        _import_modules(self._package)
        _import_plugins()
        return self._parts

    def __getitem__(self, name: str) -> Any:
        if name not in self.all():
            raise GraphQAError(
                f"There is no {self._kind} '{name}'. Choose from {', '.join(sorted(self.all()))}, "
                "or pass --code with the file that registers it, or install its package."
            )
        return self._parts[name]


FORMATS = Registry("format", "graphqa.datasets")
BUILDERS = Registry("graph builder", "graphqa.graphs")
ENCODERS = Registry("encoder", "graphqa.text")
MODELS = Registry("model", "graphqa.models")
READERS = Registry("reader", "graphqa.readers")


def register_format(name: str) -> Callable[[_Part], _Part]:
    """Decorates a `Format`, so that its files are recognised and `--format` can name it."""
    return FORMATS.register(name)


def register_builder(name: str) -> Callable[[_Part], _Part]:
    """Decorates a `GraphBuilder`, so that a recipe's `builder` can name it."""
    return BUILDERS.register(name)


def register_encoder(name: str) -> Callable[[_Part], _Part]:
    """Decorates an `Encoder`, so that a recipe's `encoder` can name it."""
    return ENCODERS.register(name)


def register_model(name: str) -> Callable[[_Part], _Part]:
    """Decorates a `Model`, so that a recipe's `architecture` can name it."""
    return MODELS.register(name)


def register_reader(name: str) -> Callable[[_Part], _Part]:
    """Decorates a `Reader`, so that a recipe's `reader` can name it."""
    return READERS.register(name)


def _full_name(part: type) -> str:
    return f"{part.__module__}.{part.__qualname__}"


@cache
def _import_modules(package: str) -> None:
    for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
        import_module(module.name)


@cache
def _import_plugins() -> None:
    for plugin in entry_points(group="graphqa.plugins"):
        try:
            import_module(plugin.module)
        except Exception as error:  # one broken package must not stop those who do not use it
            logger.warning("The plug-in '%s' failed to load: %r", plugin.name, error)
