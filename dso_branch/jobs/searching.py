"""The search of a run: from its start or a checkpoint, to its end or a pause."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from dso_branch.data.pooling import load_chosen
from dso_branch.errors import Paused
from dso_branch.jobs.runs import Run
from dso_branch.runtime import interruptions
from dso_branch.runtime.progress import log, progress_bar
from dso_branch.search import checkpoints
from dso_branch.search.agents import check_fit
from dso_branch.search.finalists import Finalists
from dso_branch.search.loop import Search, check_device
from dso_branch.search.records import Records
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


@as_a_guest()
def run_search(run: Run, settings: Settings, pause_after: int | None, at: int | None) -> Finalists:
    """Raises `Paused` after `pause_after` further iterations. `at` chooses a checkpoint other than the latest."""
    state = checkpoints.latest_checkpoint(run.folder) if at is None else checkpoints.chosen_checkpoint(run.folder, at)
    search = Search(*load_chosen(run.chosen_samples or {}), settings)
    search.begin(state, None if state else warm_start(settings))
    if state:
        log.info("Going on from iteration %d.", search.iteration)
    last = search.iteration + (pause_after or settings.search.iterations)
    with Records(run.folder, state) as records, progress_bar("Searching, in percent of its limit", 100) as update:
        while not search.stop_reason:
            if search.iteration >= last:
                raise Paused
            with interruptions.put_off() as interrupted:
                records.record(search.step())
                due = search.iteration % settings.search.checkpoint_every == 0 or search.iteration == last
                stored = bool(due or search.stop_reason)
                if stored:
                    _store(run, search, records)
                note = f"iteration {search.iteration}, validation top-1 {search.finalists.ranked[0].valid_top1:.1%}"
                update(round(100 * search.progress), note)
                if interrupted() and not stored:
                    _store(run, search, records)
    found = findings(search.state())
    run.note(**{"search": found["search"]} if run.has_verdict else found)
    search.finalists.save(run.folder)
    return search.finalists


def findings(state: checkpoints.State) -> dict[str, Any]:
    """A search's entries in the summary."""
    best = state["finalists"]["ranked"][0]
    found = {key: best[key] for key in ("formula", "length", "train_top1", "valid_top1", "valid_reward")}
    found |= {"iterations": state["iteration"], "seconds": state["seconds"], "stopped_by": state["stop_reason"]}
    return {"formula": best["formula"], "search": found | state["samples"]}


def _store(run: Run, search: Search, records: Records) -> None:
    state = search.state()
    run.forget()
    run.note(**findings(state))
    run.save()  # first, so that no verdict outlives the search that it was about
    records.checkpoint(state)
