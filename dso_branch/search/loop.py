"""The search itself: sample, score, refine, update, validate."""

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
from dso_branch.formula.vocabulary import Vocabulary, lengths
from dso_branch.search import genetic, polishing, ppo
from dso_branch.search.agents import NETWORK, adopt, make_agent
from dso_branch.search.ensemble.fused import FusedEnsemble
from dso_branch.search.ensemble.interface import MakeEnsemble
from dso_branch.search.ensemble.tensors import TorchEnsemble
from dso_branch.search.finalists import Finalist, Finalists
from dso_branch.search.grammar import make_grammar
from dso_branch.search.language import choose_vocabulary, feature_cost
from dso_branch.search.rewards import Rewards, Scored
from dso_branch.search.sampling import sample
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
_RESTART_AFTER = 40
"""Generations, after which the population starts again from the agent's formulas."""
_REPLAYED = 32
"""With genetic refinement, the agent is trained to imitate so many of the best formulas so far."""
_COUNTERS = ("iteration", "improved_at", "generation", "seconds", "stop_reason")


@dataclass(frozen=True)
class Step:
    """What one iteration did."""

    iteration: int
    metrics: dict[str, float]
    validated: list[Finalist]
    improvement: Finalist | None


def check_device(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise UserError("--device cuda needs a GPU and a CUDA build of torch, and torch finds none. Use --device cpu.")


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
        self.settings, threads, device = settings, settings.jobs or core_count(), settings.device
        torch.set_num_threads(threads)
        usual = partial(FusedEnsemble, threads=threads) if device == "cpu" else partial(TorchEnsemble, device=device)
        self._make = make = make or usual
        start = [parse(text) for text in settings.search.start]
        digest = zlib.crc32(valid.scores.tobytes(), zlib.crc32(train.scores.tobytes()))
        self._samples = {"train_samples": len(train), "valid_samples": len(valid), "samples_digest": digest}
        if state and state["samples"] != self._samples:
            raise UserError("The checkpoint was made with other samples. Start a new run from it with --from.")
        vocabulary = Vocabulary(state["tokens"]) if state else choose_vocabulary(settings.language, train, start)
        self.vocabulary, self._survivors = vocabulary, max(settings.agent.batch_size // 4, 2)
        self._replayed = _REPLAYED if settings.genetic.generations else 0
        self.grammar = make_grammar(vocabulary, settings.language)
        self.train = Rewards(train.with_features(vocabulary.features), vocabulary, settings.reward, make)
        self.valid = Rewards(valid.with_features(vocabulary.features), vocabulary, settings.reward, make)

        self.rng = np.random.default_rng(settings.seed)
        self.agent = make_agent(len(vocabulary), self.grammar.max_length, settings.agent, settings.seed)
        self.agent.to(settings.device)
        self.optimiser = torch.optim.Adam(self.agent.parameters(), settings.agent.learning_rate, fused=True)

        self.start = self.train(vocabulary.encode(start, self.grammar.max_length))
        self.population = self.start.best(self._survivors)
        self.replay = self.start.best(self._replayed)
        self.finalists = Finalists()
        self.iteration = self.improved_at = self.generation = 0
        self.seconds, self.stop_reason = 0.0, ""
        if state:
            self._restore(state)
        elif warm:
            adopt(self.agent, vocabulary.tokens, warm["agent"], warm["tokens"])

    def run(self) -> Iterator[Step]:
        """Iterate until a limit is reached. The last step has the polished finalists among its validated formulas."""
        while not self.stop_reason:
            yield self.step()

    def step(self) -> Step:
        started, earlier_best = time.perf_counter(), self.finalists.ranked[:1]
        self.iteration += 1
        warming_up, Search._loaded = not Search._loaded, True
        leaders, metrics = self._explore()

        def seconds() -> float:
            return self.seconds + (time.perf_counter() - started) * (not warming_up)

        validated = []
        if self.iteration == 1 or self.iteration % _VALIDATE_EVERY == 0 or self._limit_reached(seconds()):
            rows = [*(self.start.rows if self.iteration == 1 else ()), *leaders.rows[:_VALIDATED]]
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
        return Step(self.iteration, metrics, validated, improvement)

    def pursue(
        self, samples: Samples, reward: RewardSettings, reminders: Sequence[Formula], iterations: int
    ) -> tuple[list[Formula], dict[str, float]]:
        """Go on under other labels, unvalidated. Returns the best formulas under them, best first, and metrics.

        The `reminders` that the language can spell join the population and the replay queue.
        """
        vocabulary, width = self.vocabulary, self.population.rows.shape[1]
        self.train = Rewards(samples.with_features(vocabulary.features), vocabulary, reward, self._make)
        spelt = [each for each in reminders if len(each) <= width and {*each.tokens} <= {*vocabulary.tokens}]
        found = reminded = self.train(vocabulary.encode(spelt, width))
        self.start = self.train(self.start.rows)
        self.population = self.train(self.population.rows).best(self._survivors, reminded)
        self.replay = self.train(self.replay.rows).best(self._replayed, reminded)
        for _ in range(iterations):
            self.iteration += 1
            leaders, metrics = self._explore()
            found = found.best(self._survivors, leaders)
        return [vocabulary.decode(row) for row in found.rows], metrics

    @property
    def progress(self) -> float:
        """The share of its iterations or of its time that is spent, whichever is more."""
        limits = self.settings.search
        return min(1.0, max(self.iteration / limits.iterations, self.seconds / (limits.seconds or np.inf)))

    def state(self) -> dict[str, Any]:
        """All that the next iterations depend on, as tensors and plain values."""
        arrays = {"population": self.population, "replay": self.replay, "cache": self.train.memory()}
        return {
            **{name: getattr(self, name) for name in _COUNTERS},
            **{name: [torch.tensor(array) for array in group] for name, group in arrays.items()},
            "samples": self._samples,
            "tokens": list(self.vocabulary.tokens),
            "network": self.settings.agent.model_dump(include=set(NETWORK)),
            "agent": self.agent.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "rng": self.rng.bit_generator.state,
            "finalists": self.finalists.plain(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        for name in _COUNTERS:
            setattr(self, name, state[name])
        population, replay, cache = ([t.numpy() for t in state[name]] for name in ("population", "replay", "cache"))
        self.population, self.replay = Scored(*population), Scored(*replay)
        self.train.remember(*cache)
        self.agent.load_state_dict(state["agent"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.rng.bit_generator.state = state["rng"]
        self.finalists = Finalists.from_plain(state["finalists"])
        self.stop_reason = self.stop_reason and self._limit_reached(self.seconds)

    def _limit_reached(self, seconds: float) -> str:
        limits = self.settings.search
        if self.iteration >= limits.iterations:
            return "iterations"
        if limits.seconds is not None and seconds >= limits.seconds:
            return "seconds"
        return "patience" if self.iteration - self.improved_at >= limits.patience else ""

    def _explore(self) -> tuple[Scored, dict[str, float]]:
        """Sample, score, refine and update. Returns the iteration's best formulas, best first, and its metrics."""
        settings = self.settings.agent
        rows = sample(self.agent, self.grammar, settings.batch_size, self.rng)
        elite = self.train(rows, keep=settings.top_k).best(settings.top_k)
        leaders = self._refine(elite) if self.settings.genetic.generations else elite
        self.replay = self.replay.best(self._replayed, leaders)
        metrics = {"train_precision": leaders.top1[0], "train_reward": leaders.reward[0]}
        metrics |= {"agent_precision": elite.top1.mean(), "length": lengths(rows).mean()}
        if settings.kind != "random":
            metrics |= ppo.update(self.agent, self.optimiser, self.grammar, elite, self.replay.rows, settings)
        return leaders, {name: float(value) for name, value in metrics.items()}

    def _refine(self, elite: Scored) -> Scored:
        count = self.settings.agent.batch_size
        if self.generation >= _RESTART_AFTER:
            self.population, self.generation = self.start, 0
        self.population = self.population.best(self._survivors, elite)
        for _ in range(self.settings.genetic.generations):
            children = genetic.breed(self.vocabulary, self.population.rows, elite.rows, count, self.rng)
            scored = self.train(children, keep=self._survivors // 2)
            self.population = self.population.best(self._survivors, scored)
            self.generation += 1
        return self.population

    def _validate(self, formulas: list[Formula]) -> list[Finalist]:
        vocabulary = Vocabulary.of(formulas)
        rows = vocabulary.encode(formulas)
        train, valid = self.train.foreign(vocabulary, rows), self.valid.foreign(vocabulary, rows)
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
        formulas, own = list(dict.fromkeys(originals)), self.settings
        if own.genetic.generations:
            bred = (min(self.iteration, _SHORT_GENERATIONS), own.agent.batch_size, self.rng)
            short = polishing.short_formulas(originals[:_POLISHED], self.train, *bred)
            formulas += [each for each in short if len(each) <= own.language.max_length]
        if self.settings.search.fit_constants:
            formulas += [polishing.fit_constants(formula, self.train, self.rng) for formula in formulas]
        formulas = [polishing.simplify(formula, [self.valid, self.train]) for formula in dict.fromkeys(formulas)]
        changed = [formula for formula in dict.fromkeys(formulas) if formula not in originals]
        return self._validate(changed) if changed else []
