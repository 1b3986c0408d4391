"""What a search needs before it begins: its device, another run's agent, and torch in a known state."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from dso_branch.search import checkpoints
from dso_branch.search.agents import check_fit
from dso_branch.search.search import check_device
from dso_branch.settings.schema import Settings


def check_start(settings: Settings, resuming: bool) -> None:
    check_device(settings.device)
    if not resuming:
        warm_start(settings)


def warm_start(settings: Settings) -> checkpoints.State | None:
    """The checkpoint whose agent a new search starts from."""
    if not settings.search.warm_start:
        return None
    state = checkpoints.checkpoint_at(Path(settings.search.warm_start))
    check_fit(state["network"], settings.agent)
    return {key: state[key] for key in ("agent", "tokens")}


@contextmanager
def as_a_guest() -> Iterator[None]:
    """A user's program may have set torch up in its own way, and gets it back so."""
    threads, dtype = torch.get_num_threads(), torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
            yield
    finally:
        torch.set_default_dtype(dtype)
        torch.set_num_threads(threads)
