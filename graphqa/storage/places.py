"""Keeps the paths of one machine out of a run's manifest, which is shared."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from pydantic import BaseModel

from graphqa.storage.files import write_atomically
from graphqa.storage.folders import Fields, FolderFormat

PLACES = ".cache/huggingface/graphqa-places.json"  # the one folder that `hf upload` never sends
_PROSE = {"description", "prompt", "instruction"}  # which may begin with Qwen's /no_think


class RunFormat(FolderFormat):
    """The manifest has `/.../name` for each path, and a file that stays behind has the whole one.

    Without that file the path does not exist, so the user is asked for it, and the hub is not.
    """

    def write_manifest(self, folder: Path, manifest: BaseModel) -> None:
        fields = {"format_version": self.version, **manifest.model_dump(mode="json")}
        places = {}
        for label, settings, key in _settings(fields):
            if (shown := without_folders(key, settings[key])) != settings[key]:
                places[label], settings[key] = settings[key], shown
        if places:
            (folder / PLACES).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / PLACES, json.dumps(places, indent=1).encode())
        else:
            (folder / PLACES).unlink(missing_ok=True)
        write_atomically(folder / self.manifest_name, json.dumps(fields, indent=1).encode())

    def read_fields(self, folder: Path) -> Fields:
        fields = super().read_fields(folder)
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            places = json.loads((folder / PLACES).read_bytes())
            for label, settings, key in _settings(fields):
                if label in places and without_folders(key, places[label]) == settings[key]:
                    settings[key] = places[label]
        return fields


def without_folders(setting: str, value: Any) -> Any:
    """The value as others may see it."""
    if isinstance(value, list):
        return [without_folders(setting, item) for item in value]
    if not isinstance(value, str) or setting.rpartition(".")[2] in _PROSE:
        return value
    path = PureWindowsPath(value)  # its rules take both kinds of slash
    return f"/.../{path.name}" if path.root and len(path.parts) > 2 else value


def _settings(manifest: Fields) -> Iterator[tuple[str, Fields, str]]:
    graphs = manifest["graphs"]
    tables = {"recipe": manifest["recipe"], "graphs": graphs["settings"]}
    for name, settings in (tables | {"encoder": graphs["encoder_settings"]}).items():
        yield from ((f"{name}: {key}", settings, key) for key in settings)
