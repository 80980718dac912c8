"""The processes that `torchrun` started, or this one alone, and the device of each.

This is `torch.distributed` itself. Accelerate keeps one state for the whole process, which
environment variables overrule and which a program that uses it too would have to share.
"""

import atexit
import os
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import distributed, nn

from graphqa.errors import GraphQAError

# A worker with less to build waits for the others, and NCCL would give up after ten minutes.
_TIMEOUT = timedelta(days=2)


@dataclass(frozen=True)
class Workers:
    rank: int
    count: int
    device: torch.device

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def gather(self, own: list[Any]) -> list[Any]:
        """Every worker's list, joined in the order of their ranks. It waits for all of them."""
        lists = [own] * self.count
        if self.count > 1:
            distributed.all_gather_object(lists, own)
        return [item for items in lists for item in items]

    def wait(self) -> None:
        self.gather([])

    def parallel(self, model: nn.Module) -> nn.Module:
        if self.count == 1:
            return model
        # A batch without paths, say, leaves some parameters unused.
        return nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)


def join_workers(device: str | torch.device | None = None) -> Workers:
    """Without a `device`, each worker takes a GPU if there are any."""
    chosen = _checked(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    # Clusters set WORLD_SIZE for programs that share no work, and a group would wait for ever.
    launched = distributed.is_available() and (
        distributed.is_torchelastic_launched() or distributed.is_initialized()
    )
    if not launched or int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return Workers(0, 1, chosen)
    if chosen == torch.device("cuda"):
        chosen = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(chosen)
    if not distributed.is_initialized():
        backend = "nccl" if chosen.type == "cuda" else "gloo"
        distributed.init_process_group(backend, timeout=_TIMEOUT)
        atexit.register(distributed.destroy_process_group)
    return Workers(distributed.get_rank(), distributed.get_world_size(), chosen)


def autocast(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16")


def own_randomness() -> Any:
    """A block that leaves the caller's random numbers as they were."""
    return torch.random.fork_rng(range(torch.cuda.device_count()))


def _checked(name: str | torch.device) -> torch.device:
    try:
        torch.empty(0, device=name)
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0][:120]
        raise GraphQAError(f"Cannot use the device '{name}': {cause}. Try --device cpu.") from None
    return torch.device(name)
