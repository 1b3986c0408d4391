"""The search of a run: from its start or a checkpoint, to its end or a pause."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from dso_branch.data.pooling import load_chosen
from dso_branch.errors import Paused
from dso_branch.runs.run import Run
from dso_branch.runtime import interruptions
from dso_branch.runtime.progress import log, progress_bar
from dso_branch.search import checkpoints
from dso_branch.search.agents import check_fit
from dso_branch.search.loop import Search, check_device
from dso_branch.search.records import Records
from dso_branch.settings.schema import Settings
from dso_branch.steps.job import Job

CHECKPOINT_EVERY = 100
"""Iterations."""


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


@as_a_guest()
def run_search(job: Job, pause_after: int | None, at: int | None) -> None:
    """Raises `Paused` after `pause_after` further iterations. `at` chooses a checkpoint other than the latest."""
    run, settings = job.run, job.settings
    if settings.budget:
        own = settings.search.model_copy(update={"seconds": min(job.allotted, settings.search.seconds or job.allotted)})
        settings = settings.model_copy(update={"search": own})
    state = checkpoints.latest_checkpoint(run.folder) if at is None else checkpoints.chosen_checkpoint(run.folder, at)
    warm = None if state else warm_start(settings)
    search = Search(*load_chosen(run.summary.chosen_samples), settings, state=state, warm=warm)
    if state:
        log.info("Going on from iteration %d.", search.iteration)
    last = search.iteration + (pause_after or settings.search.iterations)
    with Records(run.folder, state) as records, progress_bar("Percent of the search", 100) as update:
        while not search.stop_reason:
            if search.iteration >= last:
                raise Paused
            with interruptions.put_off() as interrupted:
                records.record(search.step())
                if stored := search.stop_reason or search.iteration % CHECKPOINT_EVERY == 0 or search.iteration == last:
                    _store(run, search, records)
                job.best = replace(job.best, formula=(best := search.finalists.ranked[0]).formula)
                update(round(100 * search.progress), f"iteration {search.iteration}, top-1 {best.valid_top1:.1%}")
                if interrupted() and not stored:
                    _store(run, search, records)
    _note(run, search.state())
    search.finalists.save(run.folder)


def findings(state: checkpoints.State) -> dict[str, Any]:
    best = state["finalists"]["ranked"][0]
    found = {key: best[key] for key in ("formula", "length", "train_top1", "valid_top1", "valid_reward")}
    found |= {"iterations": state["iteration"], "seconds": state["seconds"], "stopped_by": state["stop_reason"]}
    return found | state["samples"]


def _note(run: Run, state: checkpoints.State) -> None:
    run.summary.search = found = findings(state)
    run.summary.formula = run.summary.formula if run.summary.verdict else found["formula"]


def _store(run: Run, search: Search, records: Records) -> None:
    _note(run, state := search.state())
    run.summary.reopen("search")
    run.summary.practice = None
    run.save()  # first, so that no later step counts as done after the search has gone on
    records.checkpoint(state)
