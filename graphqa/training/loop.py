"""The one fit loop. It never asks which model it has."""

import logging
import random
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

import torch
from pydantic import BaseModel
from torch import Tensor
from torch.nn.parameter import is_lazy

from graphqa.errors import GraphQAError
from graphqa.metrics import example_scores
from graphqa.models.base import Model
from graphqa.runtime.counts import describe_losses
from graphqa.runtime.progress import progress
from graphqa.runtime.workers import Workers, autocast
from graphqa.storage.tensors import Weights, read_tensors, write_tensors
from graphqa.training.batches import Loaded, Loader, epoch_batches, in_batches, text_length
from graphqa.training.settings import TrainingSettings

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_CHECKPOINTS = 300
_MAX_PASSES = 4


class Epoch(BaseModel):
    loss: float
    seconds: float
    seconds_loading: float
    valid_examples: int = 0
    valid_loss: float | None = None
    valid_score: float | None = None


class Progress(BaseModel):
    """The finished epochs, and how far the next has come."""

    history: list[Epoch] = []
    best_epoch: int = 0
    step: int = 0
    total_steps: int = 0
    current: Epoch = Epoch(loss=0, seconds=0, seconds_loading=0)


class Trainer:
    """Trains a model on every worker; only the main one writes.

    The order of examples and each step's randomness follow from the seed and the step's number
    alone, so a resumed fit ends with the same weights as an unbroken one.

    Attributes:
        best: The weights of the best epoch so far.
    """

    def __init__(
        self,
        model: Model,
        settings: TrainingSettings,
        seed: int,
        checkpoint: Path,
        workers: Workers,
        train: Loader,
        valid: Loader,
    ) -> None:
        self._workers, self._train, self._valid = workers, train, valid
        self._model, self._settings, self._seed = model.to(self._workers.device), settings, seed
        self._checkpoint, self._saved_at = checkpoint, time.monotonic()
        if any(map(is_lazy, model.parameters())):  # they take their sizes from a first batch
            first = train.load([0])
            model.eval()(first.batch, first.examples)
        self._weights = model.trained_parameters()
        self._optimizer = torch.optim.AdamW(
            self._weights.values(), weight_decay=settings.weight_decay, fused=True
        )
        self.progress = Progress()
        self.best = self._state()
        self._average = _copy(self._weights) if settings.average else {}
        if checkpoint.exists():
            self._restore()
        self._parallel = workers.parallel(model)

    def epochs(self) -> Iterator[Epoch]:
        """Trains until it is done, and yields each epoch once its checkpoint is written."""
        settings, train = self._settings, self._train
        lengths = [text_length(train.source.example(position)) for position in range(len(train))]
        while not self._done():
            epoch = len(self.progress.history)
            order = f"{self._seed} {epoch}"
            batches: list[list[int]] = []
            for again in range(_MAX_PASSES):
                if not again or len(batches) < settings.least_steps:
                    sizes = settings.batch_size, settings.bucket_batches
                    batches += epoch_batches(lengths, *sizes, order + " again" * again)
            halvings = epoch // settings.halve_every if settings.halve_every else 0
            self._optimizer.param_groups[0]["lr"] = settings.learning_rate / 2**halvings
            self._train_on(train, batches[self.progress.step :], sum(map(len, batches)))
            if epoch == 0:
                for line in describe_losses(self._model.counts):
                    logger.info(line)
            self._close_epoch(self._valid)
            self._save()
            yield self.progress.history[-1]

    def _done(self) -> bool:
        epochs, patience = len(self.progress.history), self._settings.patience
        return epochs >= self._settings.epochs or 0 < patience <= epochs - self.progress.best_epoch

    def _train_on(self, train: Loader, batches: list[list[int]], examples: int) -> None:
        workers, state = self._workers, self.progress
        shares = [batch[workers.rank :: workers.count] for batch in batches]
        # A worker left without an example must still take part in the exchange of gradients.
        stream = train.load_all(share or [0] for share in shares)
        # Seeding every kind of device takes milliseconds, which is much of a small model's step.
        generator = torch.default_generator if workers.device.type == "cpu" else torch
        with progress(f"Epoch {len(state.history) + 1}", len(batches)) as advance:
            for batch, share in zip(batches, shares, strict=True):
                started = time.monotonic()
                step_seed = f"{self._seed} {state.total_steps} {workers.rank}"
                generator.manual_seed(random.Random(step_seed).getrandbits(63))
                loaded = next(stream)
                state.current.seconds_loading += time.monotonic() - started
                state.current.loss += self._step(loaded, len(batch), bool(share)) / examples
                state.current.seconds += time.monotonic() - started
                if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
                    self._save()
                advance(1)

    def _step(self, loaded: Loaded, batch_size: int, counts: bool) -> float:
        """Returns the summed loss of the whole batch, of which `loaded` is this worker's share."""
        workers, state = self._workers, self.progress
        self._model.train()
        self._optimizer.zero_grad()
        with autocast(workers.device, self._settings.precision):
            total = self._parallel(loaded.batch, loaded.examples).sum() * counts
        (total * workers.count / batch_size).backward()
        clip = self._settings.clip or torch.inf
        norm = torch.nn.utils.clip_grad_norm_(self._weights.values(), clip)
        loss = sum(workers.gather([total.item()]))
        if not (norm + loss).isfinite():
            raise GraphQAError(
                f"The loss or its gradient is not a number in epoch {len(state.history) + 1}, "
                f"step {state.step + 1}. The last good checkpoint is kept in "
                f"{self._checkpoint.parent}. Try --resume with a lower --set learning_rate."
            )
        self._optimizer.step()

        state.step += 1
        state.total_steps += 1
        # Early on the average forgets faster, or it would be mostly the random first weights.
        decay = min(self._settings.average, state.total_steps / (state.total_steps + 9))
        for name, average in self._average.items():
            average.lerp_(self._weights[name].detach(), 1 - decay)
        return loss

    def _close_epoch(self, valid: Loader) -> None:
        state, epoch = self.progress, self.progress.current
        state.history.append(epoch)
        with self._averaged_weights():
            if len(valid):
                self._validate(valid, epoch)
            merits = [self._merit(epoch) for epoch in state.history]
            if not len(valid) or merits[-1] > max(merits[:-1], default=-torch.inf):
                state.best_epoch, self.best = len(state.history), self._state()
        state.step, state.current = 0, Progress().current
        figures = {"loss": epoch.loss, "valid loss": epoch.valid_loss, "valid": epoch.valid_score}
        told = ", ".join(f"{name} {x:.2f}" for name, x in figures.items() if x is not None)
        logger.info("Epoch %d: %s (%.0f s)", len(state.history), told, epoch.seconds)

    def _merit(self, epoch: Epoch) -> float:
        by_loss = self._settings.monitor == "loss" or epoch.valid_score is None
        return -(epoch.valid_loss or 0.0) if by_loss else epoch.valid_score or 0.0

    @torch.no_grad()
    def _validate(self, valid: Loader, epoch: Epoch) -> None:
        workers, scores, losses = self._workers, [], []
        self._model.eval()
        batches = in_batches(range(len(valid)), self._settings.batch_size)
        for batch in batches[workers.rank :: workers.count]:
            loaded = valid.load(batch)
            blind = loaded.without_gold()
            scored = self._model.gives_answers and all(e.answers for e in loaded.examples)
            with autocast(workers.device, self._settings.precision):
                if self._settings.monitor == "loss" or not scored:
                    losses += self._model(loaded.batch, loaded.examples).tolist()
                if scored:
                    predictions = self._model.predict(blind.batch, blind.examples)
                    scores += example_scores([p.answer for p in predictions], loaded.examples)
        scores, losses = workers.gather(scores), workers.gather(losses)
        epoch.valid_examples = len(valid)
        epoch.valid_score, epoch.valid_loss = (fmean(x) if x else None for x in (scores, losses))

    @contextmanager
    def _averaged_weights(self) -> Iterator[None]:
        current = _copy(self._weights) if self._average else {}
        self._model.load_state_dict(self._average, strict=False)
        yield
        self._model.load_state_dict(current, strict=False)

    def _save(self) -> None:
        self._saved_at = time.monotonic()
        if self._workers.is_main:
            tensors = {"weights": self._state(), "average": self._average, "best": self.best}
            for number, moments in self._optimizer.state_dict()["state"].items():
                tensors[f"adam{number}"] = moments
            flat = {f"{g}/{name}": t for g, group in tensors.items() for name, t in group.items()}
            write_tensors(self._checkpoint, flat, self.progress.model_dump_json())

    def _state(self) -> Weights:
        return _copy(self._model.saved_state())

    def _restore(self) -> None:
        (flat, note), device = read_tensors(self._checkpoint), self._workers.device
        tensors: dict[str, Weights] = defaultdict(dict)
        for key, tensor in flat.items():
            group, name = key.split("/", 1)
            tensors[group][name] = tensor
        self.progress, self.best = Progress.model_validate_json(note), tensors["best"]
        self._model.load_state_dict(tensors["weights"], strict=False)
        self._average = {name: tensor.to(device) for name, tensor in tensors["average"].items()}
        moments = {int(g.removeprefix("adam")): t for g, t in tensors.items() if "adam" in g}
        self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": moments})
        logger.info("Going on after %d epochs.", len(self.progress.history))


def _copy(weights: Mapping[str, Tensor]) -> Weights:
    return {name: weight.detach().clone() for name, weight in weights.items()}
