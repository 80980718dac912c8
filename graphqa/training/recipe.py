"""A recipe: which parts are used, and the settings of each."""

import tomllib
from collections.abc import Mapping, Set
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from graphqa.errors import GraphQAError, first_problem
from graphqa.graphs.builder import GraphConfig
from graphqa.models.base import Model
from graphqa.registry import BUILDERS, ENCODERS, MODELS, READERS, Settings
from graphqa.storage.files import StrPath, open_text
from graphqa.text.encoders import encoder_kind
from graphqa.training.settings import TrainingSettings

_SHIPPED = Path(__file__).parent / "recipes"
_HEADING = ("name", "description", "architecture", "builder")
_ROLES = ("graphs", "encoder", "model", "reader", "training")


@dataclass(frozen=True)
class Recipe:
    """A setting's full name is its part's role and its own: `model.hops`. The role may be left
    out unless two parts have a setting of that name."""

    name: str
    description: str
    architecture: str
    builder: str
    parts: Mapping[str, Any]

    @classmethod
    def load(cls, name: StrPath, extending: tuple[Path, ...] = ()) -> Self:
        """A shipped recipe by its name, or a user's file."""
        folder = extending[-1].parent if extending else Path()
        path = _SHIPPED / f"{name}.toml" if name in recipe_names() else folder / name
        if not path.is_file():
            raise GraphQAError(
                f"There is no recipe '{name}'. Name a TOML file or one of "
                f"{', '.join(recipe_names())}."
            )
        if path.resolve() in extending:
            raise GraphQAError(f"{path} extends itself. Remove one `extends` from the circle.")
        try:
            with open_text(path) as file:
                values = tomllib.loads(file.read())
        except (ValueError, RecursionError) as error:
            raise GraphQAError(f"{path} is not TOML: {error}.") from error
        base = None
        if "extends" in values:
            base = cls.load(str(values.pop("extends")), (*extending, path.resolve()))
        return cls._compose(base, {"name": path.stem, **values}, str(name))

    @classmethod
    def stored(cls, values: Mapping[str, Any], source: object) -> Self:
        """The recipe in a store's or a run's manifest."""
        return cls._compose(None, {"name": "", **values}, str(source))

    @classmethod
    def of_settings(cls, settings: Mapping[str, Any]) -> Self:
        return cls._compose(None, {"name": "settings", **settings}, "settings")

    def updated(self, settings: Mapping[str, Any] | None) -> Self:
        """With some settings changed. Values may be text, as on a command line."""
        return self._compose(self, settings or {}, self.name)

    @property
    def model_type(self) -> type[Model]:
        return MODELS[self.architecture]

    @property
    def training(self) -> TrainingSettings:
        return self.parts["training"]

    def graph_config(self, like: GraphConfig | None = None) -> GraphConfig:
        own: dict[str, Any] = {
            "builder": self.builder,
            "settings": self.parts["graphs"].model_dump(mode="json"),
            "encoder": encoder_kind(getattr(self.parts["graphs"], "encoder", "none")),
            "encoder_settings": self.parts["encoder"].model_dump(mode="json"),
        }
        return like.model_copy(update=own) if like else GraphConfig(**own)

    def with_graphs(self, config: GraphConfig) -> Self:
        whole = dict(BUILDERS[config.builder].settings_type(**config.settings))
        own = {"builder": config.builder, "graphs": whole, "encoder": config.encoder_settings}
        return self.updated(own)

    def full_dict(self) -> dict[str, Any]:
        """Each setting under its full name, which no later setting can make ambiguous."""
        return {key: getattr(self, key) for key in _HEADING} | {
            f"{role}.{key}": value
            for role, part in self.parts.items()
            for key, value in part.model_dump(mode="json").items()
        }

    def to_dict(self) -> dict[str, Any]:
        return {self.short_name(key): value for key, value in self.full_dict().items()}

    def short_name(self, full_name: str) -> str:
        key = full_name.rpartition(".")[2]
        owners = sum(key in type(part).model_fields for part in self.parts.values())
        return key if owners + (key in _HEADING) == 1 else full_name

    def adjustable(self, *roles: str) -> set[str]:
        parts = {role: part for role, part in self.parts.items() if role in (roles or _ROLES)}
        return {f"{role}.{key}" for role, part in parts.items() for key in part.adjustable}

    def check_differs_only_in(self, free: Set[str], other: Self, fixed_by: object) -> None:
        ours, theirs = self.full_dict(), other.full_dict()
        for key in sorted(ours.keys() - {*free, "name", "description"}):
            if ours[key] != theirs.get(key):
                raise GraphQAError(
                    f"{fixed_by} was made with {self.short_name(key)}={theirs.get(key)}, which "
                    f"cannot be changed to {ours[key]} now. Leave the setting out, or make a new "
                    "one with it."
                )

    @classmethod
    def _compose(cls, base: Self | None, values: Mapping[str, Any], source: str) -> Self:
        changes = _flattened(values)
        defaults = {"description": "", "architecture": "", "builder": "entities"}
        heading = {
            key: str(changes.pop(key) if key in changes else getattr(base, key, defaults.get(key)))
            for key in _HEADING
        }
        if not heading["architecture"]:
            raise GraphQAError(
                f"Recipe {source} needs `extends`, or an `architecture`: one of "
                f"{', '.join(sorted(MODELS.all()))}."
            )
        kinds: dict[str, type[Settings]] = {}
        given: dict[str, dict[str, Any]] = {}
        for role in _ROLES:
            kind = kinds[role] = _settings_type(role, heading, kinds, given)
            given[role] = _inherited(base.parts[role], kind) if base else {}
            for key in kind.model_fields:
                for name in (key, f"{role}.{key}"):
                    if name in changes:
                        given[role][key] = changes[name]
        _check_names(changes.keys(), kinds, source)
        try:
            return cls(**heading, parts={role: kinds[role](**given[role]) for role in _ROLES})
        except ValidationError as error:
            raise GraphQAError(f"Recipe {source}: {first_problem(error)}.") from None


def _flattened(values: Mapping[str, Any]) -> dict[str, Any]:
    """A table such as `[model]` gives its settings their full names."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        table = key in _ROLES and isinstance(value, Mapping)
        flat |= {f"{key}.{name}": own for name, own in value.items()} if table else {key: value}
    return {key: str(value) if isinstance(value, Path) else value for key, value in flat.items()}


def _settings_type(
    role: str,
    heading: Mapping[str, str],
    kinds: Mapping[str, type[Settings]],
    given: Mapping[str, Mapping[str, Any]],
) -> type[Settings]:
    """The builder's settings may name an encoder, and the model's a reader."""
    if role in ("encoder", "reader"):
        owner = "graphs" if role == "encoder" else "model"
        if (field := kinds[owner].model_fields.get(role)) is None:
            return Settings
        name = str(given[owner].get(role, field.default))
        return (ENCODERS[encoder_kind(name)] if role == "encoder" else READERS[name]).settings_type
    if role == "training":
        return TrainingSettings
    part = BUILDERS[heading["builder"]] if role == "graphs" else MODELS[heading["architecture"]]
    return part.settings_type


def _inherited(settings: Settings, kind: type[Settings]) -> dict[str, Any]:
    """Another part's settings carry over only as far as the two share a base class."""
    shared = next(base for base in type(settings).__mro__ if issubclass(kind, base))
    assert issubclass(shared, Settings)
    return {
        key: getattr(settings, key) for key in settings.model_fields_set & {*shared.model_fields}
    }


def _check_names(names: Set[str], kinds: Mapping[str, type[Settings]], source: str) -> None:
    known = [f"{role}.{key}" for role, kind in kinds.items() for key in kind.model_fields]
    for name in sorted(names):
        owners = [full for full in known if name in (full, full.partition(".")[2])]
        if len(owners) > 1:
            raise GraphQAError(
                f"In recipe {source}, '{name}' may be {' or '.join(owners)}. Say which."
            )
        if not owners:
            close = get_close_matches(name, [full.partition(".")[2] for full in known], n=1)
            guess = "".join(f"Did you mean '{key}'? " for key in close)
            raise GraphQAError(
                f"Recipe {source} has no setting '{name}'. {guess}"
                f"`graphqa recipes {source}` lists its settings."
            )


def recipe_names() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.toml"))


def recipes() -> dict[str, str]:
    """The shipped recipes, each with a line on what it is."""
    return {name: Recipe.load(name).description for name in recipe_names()}


def recipe_settings(name: StrPath) -> dict[str, dict[str, Any]]:
    """The `value` and the `help` of each setting of a recipe."""
    recipe = Recipe.load(name)
    helps = {
        "architecture": "The model that these settings are for.",
        "builder": "What builds its graphs.",
    } | {
        f"{role}.{key}": f"({role}) {field.description or ''}".strip()
        for role, part in recipe.parts.items()
        for key, field in type(part).model_fields.items()
    }
    return {
        recipe.short_name(key): {"value": value, "help": helps[key]}
        for key, value in recipe.full_dict().items()
        if key in helps
    }
