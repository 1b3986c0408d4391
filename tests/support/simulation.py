"""Workers that draw their solves from heavy-tailed times, on a clock of their own."""

import heapq
import itertools
import math
import zlib
from collections import Counter

import numpy as np

from dso_branch.evaluation.outcome import Outcome
from dso_branch.evaluation.solving import SLACK, Solve
from dso_branch.tuning.history import History
from dso_branch.tuning.race import Race

ROOT = Outcome("unknown", 0.0)


class World:
    """Cases differ by a log-normal factor. So does each rule on each case, with tails as heavy as Student's t(4)."""

    def __init__(self, slowness, seed=0, noise=0.15, hardness=0.8, speeds=None, profile=None, optimum=None):
        self.slowness, self.seed, self.noise, self.hardness = slowness, seed, noise, hardness
        self.speeds = speeds or {"here": 1.0}
        self.profile, self.optimum = profile or (lambda rule: None), optimum or (lambda rule: 5.0)
        self.history, self.solved = History(None, str), Counter()

    def solve(self, rule, case, machine, cap):
        hardness = np.random.default_rng([self.seed, case]).normal(0, self.hardness)
        luck = np.random.default_rng([self.seed, case, zlib.crc32(rule.key.encode())]).standard_t(4) * self.noise
        seconds, best = self.slowness(rule) * math.exp(hardness + luck) / self.speeds[machine], self.optimum(rule)
        self.solved[rule.key, case, machine] += 1
        outcome = Outcome("optimal", seconds, objective=best, bound=best, nodes=int(1e6 * seconds))
        if seconds > cap:
            gap = 0.1 * (1 - cap / seconds)
            outcome = Outcome(
                "timelimit", cap, objective=best * (1 + gap), bound=best * (1 - gap), nodes=int(1e6 * cap)
            )
        return Solve(outcome, ROOT, self.profile(rule), cap)

    def race(self, start, generators, seconds, workers=("here",), **options):
        race = Race(start, generators, self.history, options.pop("cap", seconds * len(workers) / 12), **options)
        now, idle, running, order = 0.0, list(workers), [], itertools.count()
        while now < seconds:
            for machine in list(idle):
                if request := race.ask(machine, workers, (seconds - now) * len(workers)):
                    solves = []
                    for rule in request.rules:
                        relative = request.terms.cap * (solves[0].outcome.seconds + SLACK) if solves else math.inf
                        solves.append(self.solve(rule, request.case, machine, min(request.cap, relative)))
                    end = now + sum(solve.outcome.seconds for solve in solves)
                    heapq.heappush(running, (end, next(order), machine, request, solves))
                    idle.remove(machine)
            if not running:
                break
            now, _, machine, request, solves = heapq.heappop(running)
            if now < seconds:
                self.history.add(request.case, "model", machine, request.rules, solves)
                race.tell(request)
            idle.append(machine)
        return race
