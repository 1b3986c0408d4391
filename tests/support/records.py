"""What a run has written, without its times."""

import csv
import json

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def timeless(row):
    return {name: value for name, value in row.items() if "seconds" not in name}


def records(run):
    board = EventAccumulator(str(run), {"scalars": 0}).Reload()
    with (run / "metrics.csv").open() as file:
        found = {"metrics": [timeless(row) for row in csv.DictReader(file)]}
    found["curves"] = timeless(
        {tag: [(e.step, e.value) for e in board.Scalars(tag)] for tag in board.Tags()["scalars"]}
    )
    found["summary"] = timeless(json.loads((run / "summary.json").read_text())["search"])
    return found | {name: (run / name).read_text() for name in ("best.txt", "all_expressions.txt", "finalists.json")}
