"""Write models from ecole's generators into train/, valid/ and test/ subfolders, ready for --instance."""

import argparse
import sys
from pathlib import Path

try:
    from dso_branch.ecole import ecole
except (ImportError, ValueError) as error:
    print(
        f"Error: {error}" if isinstance(error, ValueError) else f"Error: {error}. Run `make conda-setup`.",
        file=sys.stderr,
    )
    sys.exit(2)

from dso_branch.instances import families
from dso_branch.instances.sources import GeneratedInstance

GENERATORS = {
    "setcover": lambda rows, columns: ecole.instance.SetCoverGenerator(n_rows=rows, n_cols=columns),
    "cauctions": lambda items, bids: ecole.instance.CombinatorialAuctionGenerator(
        n_items=items, n_bids=bids, add_item_prob=0.7
    ),
    "indset": lambda nodes: ecole.instance.IndependentSetGenerator(n_nodes=nodes),
}
"""ecole's facility-location generator crashes the process, so ours stands in for it."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instance", required=True, choices=families.FAMILIES)
    parser.add_argument("--out", required=True, type=Path)
    parser.add_argument("--size", default="easy", choices=families.SIZES)
    parser.add_argument("--counts", type=int, nargs=3, default=[60, 20, 20], metavar=("TRAIN", "VALID", "TEST"))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.out.exists() and (not arguments.out.is_dir() or any(arguments.out.iterdir())):
        parser.error(f"{arguments.out} already exists and is not an empty folder. Choose another --out.")
    if not 0 <= arguments.seed < 2**29 or min(arguments.counts) < 0:
        parser.error("Give a --seed from 0 to 2^29, and no negative count.")
    family, shape = arguments.instance, families.dimensions(arguments.instance, arguments.size)
    for number, (split, count) in enumerate(zip(families.SPLITS, arguments.counts, strict=True)):
        (arguments.out / split).mkdir(parents=True)
        if family in GENERATORS:
            generator = GENERATORS[family](**shape)
            generator.seed(len(families.SPLITS) * arguments.seed + number + 1)  # its seeds 0 and 1 may coincide
        for index in range(count):
            path = arguments.out / split / f"{family}-{split}-{index:04d}.lp"
            if family in GENERATORS:
                next(generator).write_problem(str(path))
            else:
                path.write_text(GeneratedInstance(family, shape, arguments.seed, split, index).text())
    print(f"Wrote {sum(arguments.counts)} models to {arguments.out}.")


if __name__ == "__main__":
    main()
