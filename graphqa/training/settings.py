"""The settings of the fit loop."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from graphqa.registry import Settings


class TrainingSettings(Settings):
    adjustable = frozenset({"batch_size", "precision"})

    epochs: NonNegativeInt = 10
    """The most passes over the training examples."""
    least_steps: NonNegativeInt = 0
    """An epoch passes over few examples again, up to four times, until it has this many steps."""
    patience: NonNegativeInt = 5
    """Stop after this many epochs without a better validation; 0 never to stop early."""
    monitor: Literal["score", "loss"] = "score"
    """What picks the best epoch: the data's main metric, or the loss, which is less noisy."""
    holdout: float = Field(default=0.1, ge=0, lt=1)
    """The share kept for validation when there is no --valid; with 0 the last epoch is kept."""
    holdout_seed: NonNegativeInt = 0
    """Decides which examples those are. --seed does not, so that seeds can be compared."""
    batch_size: PositiveInt = 32
    """Examples in a step, over all workers."""
    bucket_batches: PositiveInt = 1
    """Sort this many batches' examples by length, so that less is padding."""
    learning_rate: PositiveFloat = 1e-3
    """Adam's."""
    halve_every: NonNegativeInt = 0
    """Halve the learning rate after so many epochs; 0 for never."""
    weight_decay: NonNegativeFloat = 0.0
    """Decoupled, as in AdamW."""
    clip: NonNegativeFloat = 0.0
    """The largest norm of a gradient; 0 for any."""
    average: float = Field(default=0.0, ge=0, lt=1)
    """Validate and keep a moving average of the weights with this decay; 0 for the weights."""
    precision: Literal["fp32", "bf16"] = "fp32"
    """bf16 is faster where the hardware has it, and much slower where it does not."""
