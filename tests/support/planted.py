"""Samples whose labels follow a known formula, and a search on them."""

import numpy as np

from dso_branch.search.search import Search
from dso_branch.settings.loading import load_settings
from dso_branch.solver.features.catalogue import SYMB4CO
from tests.support import plain_formulas as plain

NAMES = SYMB4CO[19:50]
PLANTED = "acons_max1 * acons_nb2 + cdeg_var - acons_min4"
BASE = {"jobs": 1, "search.seconds": None, "agent.batch_size": 256, "agent.top_k": 16, "language.max_length": 15}
BASE |= {"language.operators": ["add", "sub", "mul"], "language.prior_length": 6, "language.constants": [2]}


def planted(seed, count=300):
    def expert(x):
        return np.exp(x["acons_max1"] * x["acons_nb2"] + x["cdeg_var"] - x["acons_min4"])

    return plain.random_samples(np.random.default_rng(seed), count, (8, 17), NAMES, expert, coarse=False)


def searched(*layers, make=None):
    search = Search(planted(0), planted(1), load_settings(None, BASE, *layers), make)
    return search, list(search.run())
