"""The model card that a run is saved with, as the Hugging Face hub shows it."""

import json
import logging
from pathlib import Path

from graphqa.storage.files import write_atomically
from graphqa.storage.formats import CARD, holds_our_card, signed
from graphqa.storage.places import without_folders
from graphqa.training.trained import RunManifest

logger = logging.getLogger(__name__)

_CARD = """\
---
library_name: graphqa
pipeline_tag: question-answering
tags: [graphqa, pytorch-geometric]
---

# A graphqa run

`graphqa fit` trained this model on {manifest.train_examples:,} examples with seed {manifest.seed},
using {versions}.
In `graphqa predict RUN INPUT --out answers.jsonl`, RUN is this folder or its name on the hub.

## Scores

{scores}

## Recipe

An encoder, an index or a language model that these settings name is not a part of the run. One
that was a file or a folder is shown by its last name alone.

```toml
{recipe}
```
"""


def write_card(folder: Path, manifest: RunManifest) -> None:
    """A README that someone wrote or edited stays as it is."""
    if (folder / CARD).exists() and not holds_our_card(folder):
        logger.info("%s is yours, so no model card is written.", folder / CARD)
        return
    text = _CARD.format(
        manifest=manifest,
        versions=", ".join(f"{name} {version}" for name, version in manifest.versions.items()),
        scores=_scores(manifest),
        # JSON's quoting is TOML's too, and keeps a user's text on one line inside the fence.
        recipe="\n".join(
            f"{key} = {json.dumps(without_folders(key, value), ensure_ascii=False)}"
            for key, value in manifest.recipe.items()
            if value is not None
        ),
    )
    write_atomically(folder / CARD, signed(text.encode()))


def _scores(manifest: RunManifest) -> str:
    if not manifest.history:
        return "It was trained for no epoch, so nothing was scored. `graphqa evaluate` scores it."
    columns = {
        "loss": "training loss",
        "valid_loss": "validation loss",
        "valid_score": f"validation {manifest.metric} (%)",
    }
    names = [name for name in columns if getattr(manifest.history[-1], name) is not None]
    rows = [["epoch", *map(columns.__getitem__, names)], ["---"] * (1 + len(names))]
    for number, epoch in enumerate(manifest.history, 1):
        figures = (getattr(epoch, name) for name in names)
        rows.append([str(number), *("" if x is None else f"{x:.2f}" for x in figures)])
    chosen = (
        f", which {manifest.valid_examples:,} validation examples chose. A score on other data "
        "is likely to be lower."
        if manifest.valid_examples
        else ", the last. No examples were held out to score it on."
    )
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"The weights are those of epoch {manifest.best_epoch}{chosen}\n\n{table}"
