"""Runs the loop of `loop.py` until a limit, validates its best formulas, and keeps the state that a resume needs."""

import math
import time
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from dso_branch.data.samples import Samples
from dso_branch.errors import UserError
from dso_branch.formula.expression import Formula
from dso_branch.formula.vocabulary import Vocabulary
from dso_branch.search import polishing, ppo
from dso_branch.search.agents import NETWORK, adopt
from dso_branch.search.ensemble.fused import FusedEnsemble
from dso_branch.search.ensemble.interface import MakeEnsemble
from dso_branch.search.ensemble.shortlists import ShortlistEnsemble
from dso_branch.search.ensemble.tensors import TorchEnsemble
from dso_branch.search.finalists import Finalist, Finalists
from dso_branch.search.language import choose_vocabulary, feature_cost
from dso_branch.search.loop import Loop
from dso_branch.search.rewards import ReadableReward, Rewards, Scored
from dso_branch.settings.schema import RewardSettings, Settings
from dso_branch.solver.rule import parse
from dso_branch.workers import core_count

METRICS = (
    *("train_precision", "train_reward", "agent_precision", "valid_precision", "valid_reward"),
    *ppo.METRICS,
    *("length", "iteration_seconds", "seconds"),
)
_POLISHED, _SHORT_GENERATIONS = 10, 12
_VALIDATE_EVERY, _VALIDATED = 5, 16
_SHORTLIST_SHARE, _SHORTLIST_ITERATIONS = 0.1, 15
"""The search for a shortlist has this share of the iterations so far, and at most so many."""
_COUNTERS = ("iteration", "improved_at", "seconds", "stop_reason")


@dataclass(frozen=True)
class Iteration:
    """What one iteration did."""

    iteration: int
    metrics: dict[str, float]
    validated: list[Finalist]
    improvement: Finalist | None


def check_device(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise UserError("--device cuda needs a GPU and a CUDA build of torch, and torch finds none. Use --device cpu.")


def _ensemble_for(device: str, threads: int) -> MakeEnsemble:
    if device == "cpu":
        return partial(FusedEnsemble, threads=threads)
    return partial(TorchEnsemble, device=device)


class Search:
    """Its formulas depend on the samples and the settings alone, unless `search.seconds` ends it."""

    _loaded = False
    """A process's first iteration compiles or loads the kernels, which is no part of the search's time."""

    def __init__(
        self,
        train: Samples,
        valid: Samples,
        settings: Settings,
        make: MakeEnsemble | None = None,
        state: dict[str, Any] | None = None,
        warm: dict[str, Any] | None = None,
    ) -> None:
        """Both splits are scaled and hold scored candidates only. `make` replaces the device's ensemble.

        It goes on from its own `state`, or starts with the agent of another's. Raised limits let it run on.
        """
        check_device(settings.device)
        self.settings = settings
        threads = settings.jobs or core_count()
        torch.set_num_threads(threads)
        self._make_ensemble = make or _ensemble_for(settings.device, threads)

        digest = zlib.crc32(valid.scores.tobytes(), zlib.crc32(train.scores.tobytes()))
        self._samples = {"train_samples": len(train), "valid_samples": len(valid), "samples_digest": digest}
        if state and state["samples"] != self._samples:
            raise UserError("The checkpoint was made with other samples. Start a new run from it with --from.")

        start = [parse(text) for text in settings.search.start]
        self.vocabulary = Vocabulary(state["tokens"]) if state else choose_vocabulary(settings.language, train, start)
        self.loop = Loop(self._rewards(train, settings.reward), settings, start)
        self.valid = self._rewards(valid, settings.reward)
        self.finalists = Finalists()
        self.iteration = 0
        self.improved_at = 0
        self.seconds = 0.0
        self.stop_reason = ""
        if state:
            self._restore(state)
        elif warm:
            adopt(self.loop.agent, self.vocabulary.tokens, warm["agent"], warm["tokens"])

    def run(self) -> Iterator[Iteration]:
        """Iterate until a limit is reached. The last step has the polished finalists among its validated formulas."""
        while not self.stop_reason:
            yield self.step()

    def step(self) -> Iteration:
        started = time.perf_counter()
        earlier_best = self.finalists.ranked[:1]
        warming_up = not Search._loaded
        Search._loaded = True
        self.iteration += 1
        best, metrics = self.loop.iterate()

        def seconds() -> float:
            return self.seconds if warming_up else self.seconds + time.perf_counter() - started

        validated = []
        if self.iteration == 1 or self.iteration % _VALIDATE_EVERY == 0 or self._limit_reached(seconds()):
            rows = list(best.rows[:_VALIDATED])
            if self.iteration == 1:
                rows = [*self.loop.start.rows, *rows]
            validated = self._validate([self.vocabulary.decode(row) for row in rows])
            if self.finalists.ranked[:1] != earlier_best:
                self.improved_at = self.iteration
            self.stop_reason = self._limit_reached(seconds())
            if self.stop_reason:
                validated += self._polish()
            top = max(validated, key=lambda entry: entry.valid_reward)
            metrics |= {"valid_precision": top.valid_top1, "valid_reward": top.valid_reward}
        self.seconds = seconds()
        metrics |= {"iteration_seconds": time.perf_counter() - started, "seconds": self.seconds}
        improvement = None if self.finalists.ranked[:1] == earlier_best else self.finalists.ranked[0]
        return Iteration(self.iteration, metrics, validated, improvement)

    def pursue(
        self, samples: Samples, reward: RewardSettings, reminders: Sequence[Formula], iterations: int
    ) -> tuple[list[Formula], dict[str, float]]:
        """Go on under other labels, unvalidated. Returns the best formulas under them, best first, and metrics.

        The `reminders` that the language can spell join the population and the replay queue.
        """
        return self._pursue(self._rewards(samples, reward), reminders, iterations)

    def for_shortlist(self, train: Samples, valid: Samples, length: int) -> Formula:
        """Goes on for a while, rewarding a good candidate anywhere on a list. Returns the best readable formula."""
        make = partial(ShortlistEnsemble, length=length)
        reward = ReadableReward(**self.settings.reward.model_dump())
        features = self.vocabulary.features
        rewards = Rewards(train.with_features(features), self.vocabulary, reward, make)
        iterations = min(math.ceil(_SHORTLIST_SHARE * self.iteration), _SHORTLIST_ITERATIONS)
        found, _ = self._pursue(rewards, self.finalists.readable, iterations)

        formulas = [*found[:_VALIDATED], *self.finalists.readable]
        vocabulary = Vocabulary.of(formulas)
        validation = Rewards(valid.with_features(features), self.vocabulary, reward, make)
        return formulas[int(validation.foreign(vocabulary, vocabulary.encode(formulas)).reward.argmax())]

    def _pursue(
        self, rewards: Rewards, reminders: Sequence[Formula], iterations: int
    ) -> tuple[list[Formula], dict[str, float]]:
        found = self.loop.relabel(rewards, reminders)
        for _ in range(iterations):
            self.iteration += 1
            best, metrics = self.loop.iterate()
            found = found.best(self.loop.population_size, best)
        return [self.vocabulary.decode(row) for row in found.rows], metrics

    @property
    def progress(self) -> float:
        """The share of its iterations or of its time that is spent, whichever is more."""
        limits = self.settings.search
        return min(1.0, max(self.iteration / limits.iterations, self.seconds / (limits.seconds or np.inf)))

    def state(self) -> dict[str, Any]:
        """All that the next iterations depend on, as tensors and plain values."""
        loop = self.loop
        arrays = {"population": loop.population, "replay": loop.replay, "cache": loop.rewards.memory()}
        return {
            **{name: getattr(self, name) for name in _COUNTERS},
            **{name: [torch.tensor(array) for array in group] for name, group in arrays.items()},
            "generation": loop.generation,
            "samples": self._samples,
            "tokens": list(self.vocabulary.tokens),
            "network": self.settings.agent.model_dump(include=set(NETWORK)),
            "agent": loop.agent.state_dict(),
            "optimiser": loop.optimiser.state_dict(),
            "rng": loop.rng.bit_generator.state,
            "finalists": self.finalists.plain(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        for name in _COUNTERS:
            setattr(self, name, state[name])
        arrays = {name: [tensor.numpy() for tensor in state[name]] for name in ("population", "replay", "cache")}
        loop = self.loop
        loop.generation = state["generation"]
        loop.population = Scored(*arrays["population"])
        loop.replay = Scored(*arrays["replay"])
        loop.rewards.remember(*arrays["cache"])
        loop.agent.load_state_dict(state["agent"])
        loop.optimiser.load_state_dict(state["optimiser"])
        loop.rng.bit_generator.state = state["rng"]
        self.finalists = Finalists.from_plain(state["finalists"])
        self.stop_reason = self.stop_reason and self._limit_reached(self.seconds)

    def _limit_reached(self, seconds: float) -> str:
        limits = self.settings.search
        if self.iteration >= limits.iterations:
            return "iterations"
        if limits.seconds is not None and seconds >= limits.seconds:
            return "seconds"
        return "patience" if self.iteration - self.improved_at >= limits.patience else ""

    def _rewards(self, samples: Samples, reward: RewardSettings) -> Rewards:
        return Rewards(samples.with_features(self.vocabulary.features), self.vocabulary, reward, self._make_ensemble)

    def _validate(self, formulas: list[Formula]) -> list[Finalist]:
        vocabulary = Vocabulary.of(formulas)
        rows = vocabulary.encode(formulas)
        train = self.loop.rewards.foreign(vocabulary, rows)
        valid = self.valid.foreign(vocabulary, rows)
        results = np.stack([train.top1, valid.top1, valid.graded, valid.reward], axis=1).tolist()
        entries = [
            Finalist(formula, self.iteration, feature_cost(formula.features), *result)
            for formula, result in zip(formulas, results, strict=True)
        ]
        self.finalists.add(entries)
        return entries

    def _polish(self) -> list[Finalist]:
        """Polished formulas join the finalists, where they replace their originals only on merit."""
        originals = [entry.formula for entry in self.finalists.ranked[:_POLISHED] + self.finalists.front]
        formulas = list(dict.fromkeys(originals))
        settings, train, rng = self.settings, self.loop.rewards, self.loop.rng
        if settings.genetic.generations:
            generations = min(self.iteration, _SHORT_GENERATIONS)
            short = polishing.short_formulas(originals[:_POLISHED], train, generations, settings.agent.batch_size, rng)
            formulas += [formula for formula in short if len(formula) <= settings.language.max_length]
        if settings.search.fit_constants:
            formulas += [polishing.fit_constants(formula, train, rng) for formula in formulas]
        formulas = [polishing.simplify(formula, [self.valid, train]) for formula in dict.fromkeys(formulas)]
        changed = [formula for formula in dict.fromkeys(formulas) if formula not in originals]
        return self._validate(changed) if changed else []
