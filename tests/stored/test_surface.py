"""A program written against the first release keeps working: names may be added, and none taken away."""

import json
from pathlib import Path

from tests.support.surface import surface

RELEASED = json.loads((Path(__file__).parent / "version-1" / "surface.json").read_text())


def test_functions_keep_their_parameters_and_new_ones_are_optional_keywords():
    for name, released in RELEASED["functions"].items():
        today = surface()["functions"][name]
        assert [parameter for parameter in today if parameter in released] == released
        assert all("KEYWORD_ONLY" in new and "_empty" not in new for new in set(today) - set(released))


def test_flags_settings_features_and_rules_are_still_there():
    today = surface()
    for command, flags in RELEASED["flags"].items():
        assert set(flags) <= set(today["flags"][command])
    assert set(RELEASED["settings"]) <= set(today["settings"]) and set(RELEASED["rules"]) <= set(today["rules"])
    assert today["features"][: len(RELEASED["features"])] == RELEASED["features"]
