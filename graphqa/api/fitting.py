"""`fit`: from graphs to a run."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from hashlib import sha256
from importlib.metadata import version
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch_geometric.data import Data

from graphqa.answering.run import Run
from graphqa.errors import GraphQAError
from graphqa.graphs.builder import GraphBuilder, GraphConfig
from graphqa.graphs.dataset import GraphDataset, GraphList, Graphs
from graphqa.graphs.question_graph import channels_of
from graphqa.metrics import main_metric
from graphqa.models.base import Model
from graphqa.registry import BUILDERS
from graphqa.runtime.workers import Workers, join_workers, own_randomness
from graphqa.storage.files import StrPath, sole_writer
from graphqa.storage.formats import CHECKPOINT, RUN, TENSORBOARD, WEIGHTS
from graphqa.storage.tensors import Weights, write_tensors
from graphqa.training.batches import Loader, examples_of, has_examples, hold_out
from graphqa.training.card import write_card
from graphqa.training.loop import Trainer
from graphqa.training.parts import load_parts
from graphqa.training.recipe import Recipe
from graphqa.training.trained import Device, RunManifest

logger = logging.getLogger(__name__)

_FREE_ON_RESUME = {
    f"training.{key}" for key in ("epochs", "patience", "learning_rate", "precision")
}


def fit(
    store: StrPath | GraphDataset | Sequence[Data],
    out: StrPath,
    *,
    valid: StrPath | GraphDataset | Sequence[Data] | None = None,
    recipe: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    init: StrPath | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: Device = None,
) -> Run:
    """Trains a model, and writes the run to `out`.

    Args:
        store: A store, a slice of one, or a list of your own graphs. Such a graph may have its
            `Example` as the field `example`. Without those, the loss picks the best epoch.
        valid: Picks the best epoch. Without it, a part of `store` is held out.
        recipe: A name or a TOML file, in place of the store's. The graphs stay as they were built.
        settings: Changes to the recipe.
        seed: 0 unless given, or that of the run that is resumed. It decides the first weights, the
            order and the dropout; the setting `holdout_seed` decides what is held out.
        init: A run of the same architecture, whose weights to start from. `graph` names the
            shipped retriever.
        resume: Go on from the checkpoint in `out`, if there is one.
        device: Such as `cpu` or `cuda:1`. By default it is a GPU if there is one.
    """
    out, train, workers = Path(out), _open(store), join_workers(device)
    earlier = RUN.read_manifest(out, RunManifest) if resume and RUN.holds(out) else None
    if earlier is None:
        RUN.check_vacant(out, overwrite=overwrite, hint=" To go on with it, pass --resume.")
    chosen = _choose_recipe(train, recipe, settings, earlier, out)
    seed = seed if seed is not None else earlier.seed if earlier else 0
    parts = _split(train, None if valid is None else _open(valid), chosen)
    fingerprint = sha256(repr([part.identity() for part in parts]).encode()).hexdigest()
    if earlier and (earlier.seed, earlier.data_fingerprint) != (seed, fingerprint):
        raise GraphQAError(
            f"{out} was started with other graphs or another seed (its own is {earlier.seed}). "
            "Resume it with those, or choose another --out."
        )
    if earlier and (out / WEIGHTS).exists() and not (out / CHECKPOINT).exists():
        return _without_checkpoint(out, earlier, chosen, device)

    builder, graphs = _builder(chosen.graph_config(like=train.config), parts, workers)
    chosen = chosen.with_graphs(graphs)
    warn_of_unread_paths(chosen)
    loaders = [Loader(p, workers.device, chosen.model_type.needs_edges, builder) for p in parts]
    with own_randomness():
        [first], _ = loaders[0].graphs([0])
        found = {"channels": channels_of(first), "feature_names": _feature_names(first, parts[0])}
        graphs.layout = graphs.layout.model_copy(update=found)
        resumed = earlier is not None and (out / CHECKPOINT).exists()
        start = None if init is None or resumed else _start(init, chosen, workers)
        given = load_parts(
            Run.parts, chosen, workers.device, earlier.fingerprints if earlier else None
        )
        torch.manual_seed(seed)
        own = chosen.parts["model"]
        manifest = RunManifest(
            recipe=chosen.full_dict(),
            graphs=graphs,
            seed=seed,
            data_fingerprint=fingerprint,
            train_examples=len(parts[0]),
            valid_examples=len(parts[1]),
            versions={name: version(name) for name in ("graphqa", "torch", "torch-geometric")},
            fingerprints={role: part.fingerprint for role, part in given.items()},
            transformed=train.transform is not None,
            finished=False,
            metric=main_metric(parts[0].example(0)),
            best_epoch=earlier.best_epoch if earlier else 0,
            history=earlier.history if earlier else [],
            statistics=known.statistics
            if (known := earlier or start)
            else chosen.model_type.gather_statistics(own, examples_of(parts[0])),
        )
        model = chosen.model_type(own, graphs.layout, manifest.statistics, **given)
        if start is not None:
            _start_from(model, start, init)
        elif not resumed:
            model.initialize(lambda: builder or graphs.open(workers.device)[0])
        workers.wait()  # each has seen `out` as it was
        if earlier is None and workers.is_main:
            with RUN.staged(out, overwrite=overwrite) as folder:
                RUN.write_manifest(folder, manifest)
            RUN.write_manifest(out, manifest)  # with its local paths, which are not moved
        with sole_writer(out) if workers.is_main else nullcontext():
            workers.wait()
            _train(model, chosen, manifest, loaders, out, workers)
    workers.wait()
    return Run(chosen, graphs, model, workers.device, manifest.transformed)


def warn_of_unread_paths(recipe: Recipe) -> None:
    has_paths = getattr(recipe.parts["graphs"], "conceptnet", "none") != "none"
    if has_paths and not recipe.model_type.reads_paths(recipe.parts["model"]):
        logger.warning(
            "With these settings, the recipe %s does not read the paths of --conceptnet. "
            "evidence and reader do, and so does noic with memory=paths.",
            recipe.name,
        )


def _feature_names(first: Data, train: Graphs) -> dict[str, list[str]]:
    """A graph may leave out the edge types of which it has no edge."""
    if "feature_names" not in first:
        return {}
    every = (train.stored(at).feature_names["edge_type"] for at in range(len(train)))
    types = dict.fromkeys(chain(first.feature_names["edge_type"], *every))
    return first.feature_names | {"edge_type": list(types)}


def _start(init: StrPath, recipe: Recipe, workers: Workers) -> Model:
    start = Run.load(init, device=workers.device)
    if not issubclass(recipe.model_type, type(start.model)):
        raise GraphQAError(
            f"--init {init} is of the architecture {start.recipe.architecture}, and this recipe's "
            f"is {recipe.architecture}. Name a run of that one, or leave --init out."
        )
    return start.model


def _start_from(model: Model, start: Model, init: object) -> None:
    try:
        model.start_from(start)
    except RuntimeError as error:  # which is how PyTorch reports weights of other shapes
        theirs = dict(start.settings)
        unlike = [
            f"{key}={theirs[key]}"
            for key, value in model.settings
            if theirs.get(key, value) != value
        ]
        raise GraphQAError(
            f"The weights of --init {init} have other shapes. Build the graphs as its own were "
            f"built, and give its settings: {', '.join(unlike) or 'they are the same already'}."
        ) from error


def _train(
    model: Model,
    recipe: Recipe,
    manifest: RunManifest,
    data: list[Loader],
    out: Path,
    workers: Workers,
) -> None:
    from tensorboardX import SummaryWriter  # slow to import, and `build_graphs` needs none of it

    def publish(weights: Weights) -> None:
        if workers.is_main:
            write_tensors(out / WEIGHTS, weights)
            if manifest.finished:
                write_card(out, manifest)
            RUN.write_manifest(out, manifest)

    if not model.trained_parameters():
        logger.info("This model has no weights to train.")
        manifest.finished = True
        publish(model.saved_state())
        return
    logger.info("Training on %d examples, validating on %d.", len(data[0]), len(data[1]))
    trainer = Trainer(model, recipe.training, manifest.seed, out / CHECKPOINT, workers, *data)
    manifest.history, manifest.best_epoch = trainer.progress.history, trainer.progress.best_epoch
    for epoch in trainer.epochs():
        manifest.best_epoch = trainer.progress.best_epoch
        publish(trainer.best)
        if workers.is_main:
            with SummaryWriter(str(out / TENSORBOARD)) as writer:
                for name, value in epoch.model_dump(exclude_none=True).items():
                    writer.add_scalar(name, value, len(manifest.history))
    manifest.finished = True
    publish(trainer.best)
    model.load_state_dict(trainer.best, strict=False)


def _open(store: StrPath | GraphDataset | Sequence[Data]) -> Graphs:
    if isinstance(store, str | PathLike):
        return GraphDataset(store, edges=False)
    if not len(store):
        raise GraphQAError("There are no graphs to train or to validate on.")
    return store if isinstance(store, GraphDataset) else GraphList(store)


def _choose_recipe(
    train: Graphs,
    name: StrPath | None,
    settings: Mapping[str, Any] | None,
    earlier: RunManifest | None,
    out: Path,
) -> Recipe:
    if train.config:
        train.config.check_registered()
    remembered = earlier.recipe if earlier else train.recipe
    if remembered and name in (None, remembered.get("name")):
        base = Recipe.stored(remembered, train.name)
    elif name is not None:
        base = Recipe.load(name)
    else:
        base = Recipe.of_settings(settings or {})
    chosen = base.updated(settings)
    if config := train.config:
        ours = base.model_type.__module__.startswith("graphqa.")
        if ours and not issubclass(BUILDERS[config.builder], BUILDERS[base.builder]):
            raise GraphQAError(
                f"{train.name} holds another kind of graph than {base.name} reads. Run "
                f"`graphqa build-graphs` with --recipe {base.name}."
            )
        built = base.with_graphs(config)
        wanted, found = base.parts["graphs"], built.parts["graphs"]
        asked = {k: v for k, v in wanted if k in wanted.model_fields_set - wanted.adjustable}
        if unlike := [f"{k}={v}" for k, v in found if asked.get(k, v) not in (v, "auto")]:
            logger.info("The graphs stay as built, unlike the recipe's: %s.", ", ".join(unlike))
        chosen = built.updated(settings)
        free = {
            k for k in chosen.full_dict() if not k.startswith(("graphs.", "encoder.", "builder"))
        }
        chosen.check_differs_only_in(free | chosen.adjustable(), built, f"The store {train.name}")
    if earlier:
        started = earlier.stored_recipe(out)
        if "holdout_seed" not in chosen.training.model_fields_set:  # a store may not name it
            chosen = chosen.updated({"training.holdout_seed": started.training.holdout_seed})
        free = _FREE_ON_RESUME | chosen.adjustable("graphs")
        chosen.check_differs_only_in(free, started, "The run")
    return chosen


def _split(train: Graphs, valid: Graphs | None, recipe: Recipe) -> list[Graphs]:
    train = _learnable(train, recipe)
    if valid is None:
        share, seed = recipe.training.holdout, recipe.training.holdout_seed
        return [train.index_select(part) for part in hold_out(train, share, seed)]
    valid = _learnable(valid, recipe)
    if train.config and valid.config and not valid.config.matches(train.config):
        raise GraphQAError(
            f"{valid.name} and {train.name} were built in different ways. Build both "
            "with the same recipe and settings; `graphqa info` shows them."
        )
    return [train, valid]


def _learnable(graphs: Graphs, recipe: Recipe) -> Graphs:
    """Without the unanswerable examples, whose gold answer is not in their documents."""
    model, kept = recipe.model_type, []
    for position, example in enumerate(examples_of(graphs)):
        if not example.answerable:
            continue
        if has_examples(graphs) and (cause := model.objection(example, True)):
            raise GraphQAError(f"{graphs.name}, example {example.id}: {cause}")
        kept.append(position)
    if not kept:
        raise GraphQAError(f"{graphs.name} holds only questions that are marked unanswerable.")
    if model.needs_nodes and not any(graphs.stored(position).num_nodes for position in kept):
        raise GraphQAError(
            f"{graphs.name} holds only empty graphs, and {recipe.name} reads nothing else. Its "
            "documents mention no candidate, or it was built with entity_graph=false."
        )
    if len(kept) == len(graphs):
        return graphs
    left_out = f"{len(graphs) - len(kept):,} of {len(graphs):,}"
    logger.warning("%s: left out %s questions, which are unanswerable.", graphs.name, left_out)
    return graphs.index_select(kept)


def _without_checkpoint(out: Path, earlier: RunManifest, recipe: Recipe, device: Device) -> Run:
    """Training would start afresh, over weights that it cannot make again."""
    if not earlier.finished or recipe.training != earlier.stored_recipe(out).training:
        raise GraphQAError(
            f"{out} has weights but no {CHECKPOINT}, so it cannot go on. To train it anew, pass "
            "--overwrite in place of --resume."
        )
    logger.info("%s is finished already.", out)
    places = {key: v for key, v in recipe.full_dict().items() if key in recipe.adjustable("graphs")}
    return Run.load(out, places, device=device)


def _builder(
    graphs: GraphConfig, parts: list[Graphs], workers: Workers
) -> tuple[GraphBuilder | None, GraphConfig]:
    """Loads the resources only if vectors must be made, or a new place must be checked."""
    stored = [part.config for part in parts if part.config]
    moved = any(
        graphs.settings[key] != config.settings[key]
        for config in stored[:1]
        for key in config.fingerprints or ()
    )
    if moved or not all(config.is_complete for config in stored):
        return graphs.open(workers.device)
    return None, graphs
