"""Where Symb4CO's published code computes a feature otherwise than its definition, which we follow."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from dso_branch.runtime.progress import notice_once

DIFFERENCES = {
    "?rhs_ratio_*": "its training data and its solver each have another definition, and ours is a / (|a| + |b|)",
    "root_?coefs_mean": "its solver never computes it",
    "root_?coefs_var": "its solver takes the mean square",
    "acons_mean?": "its solver leaves it 0 unless the formula also uses the sum or the variance",
    "coef_normalized": "its solver computes it only beside another root feature",
    "cdeg_*_ratio": "its solver computes it only beside a root_cdeg feature",
}


def warn_of_differences(features: Iterable[str]) -> None:
    for name in features:
        for pattern, difference in DIFFERENCES.items():
            if fnmatchcase(name, pattern):
                notice_once(f"{name} means something else in Symb4CO's code: {difference}.")
