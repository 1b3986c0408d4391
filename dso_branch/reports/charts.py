"""The report's charts, each as SVG text."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogFormatter, LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from dso_branch.evaluation.objective import TIME, Objective
from dso_branch.evaluation.outcome import FINISHED, Outcome
from dso_branch.runs.recorded import Record
from dso_branch.solver.scip import CRASHED

BLUE, ORANGE, GREEN, GREY = "#1f6fb2", "#d9730d", "#1a7f4b", "#6b7280"
_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "", "text.parse_math": False, "font.size": 9.5}
_STYLE |= {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}

_PART_COLOURS = (BLUE, "#8fb8dc", ORANGE, GREEN, "#8b5fb0", "#c5c9d0")

_UNITS = {"time": "seconds", "gap": "gap in percent", "integral": "integral"}

Solves = Sequence[Mapping[str, Any]]


@contextmanager
def chart(into: list[str], x: str, y: str, size: tuple[float, float] = (4.6, 3.4)) -> Iterator[Axes]:
    """Yields axes to draw on, and appends the finished SVG to `into`."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(size, layout="constrained")
        axes = figure.add_subplot(xlabel=x, ylabel=y)
        yield axes
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    into.append(text.getvalue()[text.getvalue().index("<svg") :])


def plain_logarithmic(*sides: Any) -> None:
    for side in sides:
        side.set_major_locator(LogLocator(subs=(1, 2, 5)))
        side.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        side.set_minor_formatter(NullFormatter())


def search_charts(metrics: Sequence[Mapping[str, str]], finalists: Mapping[str, Any] | None) -> list[str]:
    """The learning curves and the Pareto front."""
    charts: list[str] = []
    if len(metrics) > 1:
        with chart(charts, "iteration", "top-1 accuracy") as axes:
            curves = {"train_precision": "best, on training", "valid_precision": "best, on validation"}
            for (name, label), colour in zip(
                (curves | {"agent_precision": "the agent's own"}).items(), (BLUE, ORANGE, GREY), strict=True
            ):
                points = [(int(row["iteration"]), float(row[name])) for row in metrics if row.get(name)]
                axes.plot(*np.reshape(points, (-1, 2)).T, color=colour, label=label, linewidth=1.2)
            _accuracy_axis(axes)
            axes.legend(loc="lower right")
    if finalists:
        with chart(charts, "tokens", "top-1 accuracy on validation") as axes:
            length, top1, cost = (
                [e[key] for e in finalists["pareto_front"]] for key in ("length", "valid_top1", "cost")
            )
            dots = axes.scatter(length, top1, c=np.maximum(cost, 1), norm="log", cmap="viridis")
            plain_logarithmic(axes.figure.colorbar(dots, label="µs a decision").ax.yaxis)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            _accuracy_axis(axes)
    return charts


def practice_chart(curve: Sequence[Mapping[str, float]]) -> list[str]:
    charts: list[str] = []
    if len(curve) > 1:
        with chart(charts, "solves", "estimated speed-up over imitation") as axes:
            axes.plot(*zip(*((each["solves"], each["estimated_speedup"]) for each in curve), strict=True), color=BLUE)
            axes.axhline(1, color=GREY, linewidth=1)
    return charts


def recorded_charts(records: Sequence[Record]) -> list[str]:
    """Their seconds and their work, over time."""
    charts: list[str] = []
    kinds = [2 if each.status not in FINISHED else 1 if each.fell_back else 0 for each in records]
    styles = ((BLUE, "o", "finished"), (GREEN, "s", "the safeguard acted"), (ORANGE, "x", "a limit was hit"))
    for column, title in (("seconds", "seconds"), ("work", "LP iterations and nodes")):
        with chart(charts, "UTC", title) as axes:
            for kind, (colour, marker, label) in enumerate(styles):
                if own := [each for each, its in zip(records, kinds, strict=True) if its == kind]:
                    values = [max(getattr(each, column), 1e-3 if column == "seconds" else 1) for each in own]
                    axes.plot(date2num([each.time for each in own]), values, marker, color=colour, ms=4, label=label)
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
            axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(1, 0.4)))
            axes.xaxis.set_major_locator(dates := AutoDateLocator(minticks=3, maxticks=7))
            axes.xaxis.set_major_formatter(ConciseDateFormatter(dates))
            axes.figure.legend(loc="outside upper center", ncols=3)
    return charts


def _accuracy_axis(axes: Axes) -> None:
    low, high = axes.get_ylim()
    axes.set_yticks([tick for tick in axes.get_yticks() if max(low, 0) <= tick <= min(high, 1 + 1e-9)])
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def time_chart(bars: Sequence[tuple[str, Mapping[str, Any]]]) -> list[str]:
    """Each bar has a label, and is divided into the parts of its time. They stand in pairs."""
    charts: list[str] = []
    if bars:
        labels = [label + " (stopped)" * (spent["finished"] < spent["solves"]) for label, spent in bars]
        places = [at + 0.6 * (at // 2) for at in range(len(bars))]
        with chart(charts, "seconds", "", (8, 1.3 + 0.35 * len(bars))) as axes:
            left = np.zeros(len(bars))
            for part, colour in zip(bars[0][1]["shares"], _PART_COLOURS, strict=True):
                widths = np.array([spent["seconds"] * spent["shares"][part] for _, spent in bars])
                axes.barh(places, widths, left=left, color=colour, label=part, tick_label=labels)
                left = left + widths
            axes.invert_yaxis()
            axes.figure.legend(loc="outside upper center", ncols=6)
    return charts


def solve_charts(solves: Solves, labels: Mapping[str, str], rule: str, default: str, objective: Objective) -> list[str]:
    """The policy `rule` against the default on each case, and a performance profile of all in `labels`."""
    own = {name: [solve for solve in solves if solve["policy"] == name] for name in labels}
    whole = np.all([[solve["status"] != CRASHED for solve in each] for each in own.values()], axis=0)
    seconds = {name: np.array([max(solve["seconds"], 1e-3) for solve in each])[whole] for name, each in own.items()}
    solved = {name: np.array([solve["status"] in FINISHED for solve in each])[whole] for name, each in own.items()}
    charts: list[str] = []
    if not whole.any() or (objective == TIME and not any(each.any() for each in solved.values())):
        return charts
    unit = _UNITS[objective.name]
    theirs, ours = ([*map(Outcome.of_stored, own[name])] for name in (default, rule))
    # As in the verdict, a solve that hit a limit is never on the better side for its time.
    pairs = np.array([(objective.reported(a, a), objective.reported(b, a)) for a, b in zip(theirs, ours, strict=True)])
    x, y = np.maximum(pairs[whole].T * (100 if objective.name == "gap" else 1), 1e-3)
    with chart(charts, f"{unit} with SCIP's default", f"{unit} with the rule") as axes:
        both = (solved[default] & solved[rule]) | (objective != TIME)
        ends = (0.7 * min(x.min(), y.min()), 1.4 * max(x.max(), y.max()))
        axes.plot(ends, ends, color=GREY, linewidth=1, label="equal; below it the rule is better")
        axes.scatter(x[both], y[both], color=BLUE, s=22, alpha=0.8)
        if not both.all():
            axes.scatter(x[~both], y[~both], color=ORANGE, marker="x", label="a limit was hit")
        axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends)
        plain_logarithmic(axes.xaxis, axes.yaxis)
        axes.legend(loc="upper left")
    if objective != TIME:
        return charts
    with chart(charts, "within this factor of the fastest policy", "share of the solves") as axes:
        fastest = np.min([np.where(solved[name], seconds[name], np.inf) for name in own], axis=0)
        ratios = {name: np.sort((seconds[name] / fastest)[solved[name]]) for name in own}
        end = 1.05 * max(1.5, *(each.max(initial=1) for each in ratios.values()))
        for turn, (name, each) in enumerate(ratios.items()):
            colour = BLUE if name == rule else GREY if name == default else f"C{turn % 9 + 1}"
            shares = np.r_[0 : len(each) + 1, len(each)] / len(fastest)
            axes.step(np.r_[1, each, end], shares, where="post", color=colour, label=labels[name])
        axes.set(xlim=(1, end), ylim=(0, 1.03))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(loc="lower right")
    return charts
