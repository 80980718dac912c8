"""Runs that are shared on the Hugging Face hub."""

import re
from pathlib import Path

from graphqa.errors import GraphQAError
from graphqa.storage.files import StrPath
from graphqa.storage.formats import RUN, WEIGHTS

_NAME = re.compile(r"(?P<repository>(?P<owner>\w[\w.-]*)/\w[\w.-]*)(@(?P<revision>[\w./-]+))?")


def run_folder(run: StrPath) -> Path:
    """Where a run is on this machine. `owner/name` or `owner/name@revision` is fetched first.

    Where `owner` is a folder here, the name is a path, and a mistyped one is not sent anywhere.
    """
    name = _NAME.fullmatch(run) if isinstance(run, str) else None
    if name is None or Path(name["owner"]).exists():
        return Path(run)
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    repository = name["repository"]
    try:
        manifest = hf_hub_download(repository, RUN.manifest_name, revision=name["revision"])
        folder = Path(manifest).parent  # named for its commit, which the weights must share
        hf_hub_download(repository, WEIGHTS, revision=folder.name)
    except (OSError, ValueError, EntryNotFoundError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise GraphQAError(
            f"{run} is no run: it does not exist here, and the hub did not give it ({cause})."
        ) from error
    return folder
