import gzip
import random
import tarfile

import pytest

from dso_branch import UserError
from dso_branch.data.collection import collect
from dso_branch.data.planning import plan_sources, plan_splits
from dso_branch.data.source import Source, splits_of
from dso_branch.evaluation.cases import race_cases
from dso_branch.instances.folders import SEEN, Earlier, all_files, split_folder
from dso_branch.instances.listing import Folder
from dso_branch.instances.reading.files import read_model


def model(number):
    return f"Maximize\n x\nSubject To\n 2 x <= {number}\nGeneral\n x\nEnd\n"


def write(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, number in files.items():
        (folder / f"{name}.lp").write_text(model(number))


def names(folder):
    return {
        split: sorted(path.stem for path in own.files.values()) for split, own in split_folder(Folder(folder)).items()
    }


def test_the_split_depends_on_content_and_not_on_names_or_how_a_file_was_saved(tmp_path):
    write(tmp_path / "a", **{f"m{i}": i for i in range(10)})
    (tmp_path / "b").mkdir()
    for i in range(10):
        (tmp_path / "b" / f"z{9 - i}.lp.gz").write_bytes(gzip.compress(model(i).encode("utf-16")))
        (tmp_path / "b" / f"copy {i}.LP").write_bytes(model(i).replace("\n", "\r\n").encode("utf-8-sig"))
    a, b = ({split: set(own.files) for split, own in split_folder(Folder(tmp_path / name)).items()} for name in "ab")
    assert a == b and [len(own) for own in a.values()] == [6, 2, 2] and len(set.union(*a.values())) == 10


def test_subfolders_are_honoured_and_a_copy_stays_out_of_training(tmp_path, caplog):
    write(tmp_path / "train", a=1, b=2, leak=4)
    write(tmp_path / "Valid", c=3)
    write(tmp_path / "test", d=4, e=5)
    assert names(tmp_path) == {"train": ["a", "b"], "valid": ["c"], "test": ["d", "e"]}
    assert "leak.lp is the same model as" in caplog.text and all_files(Folder(tmp_path)).distinct == 5


def test_a_missing_subfolder_is_taken_from_the_training_files(tmp_path):
    write(tmp_path / "train", a=1, b=2, c=3)
    write(tmp_path / "test", d=4)
    found = names(tmp_path)
    assert (
        found["test"] == ["d"] and len(found["valid"]) == 1 and sorted(found["train"] + found["valid"]) == list("abc")
    )


def test_one_or_two_files_are_shared_with_a_notice(tmp_path, caplog):
    write(tmp_path, a=1)
    assert names(tmp_path) == names(tmp_path / "a.lp") == {"train": ["a"], "valid": ["a"], "test": ["a"]}
    assert "nothing about any other" in caplog.text
    write(tmp_path, b=2)
    found = names(tmp_path)
    assert found["train"] == found["valid"] != found["test"] and "on a single test model" in caplog.text


def test_stray_files_are_passed_over_and_a_packed_model_is_found(tmp_path):
    write(tmp_path, a=1)
    with tarfile.open(tmp_path / "backup.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "a.lp")
    for name in ("notes.txt", ".hidden.lp", "._a.lp", "~$a.lp", "a.lp~", "a.sol", "broken.gz"):
        (tmp_path / name).write_text("not a model")
    (tmp_path / "log.gz").write_bytes(gzip.compress(b"a log"))
    (tmp_path / "knap.gz").write_bytes(gzip.compress(model(2).encode()))
    (tmp_path / "old.lp").mkdir()
    assert [path.name for path in all_files(Folder(tmp_path)).files.values()] == ["a.lp", "knap.gz"]


def test_an_empty_folder(tmp_path):
    with pytest.raises(UserError, match="no models"):
        split_folder(Folder(tmp_path))


def knapsack(seed, names="abcdefgh", order=1):
    rng = random.Random(seed)
    costs, weights = ([f"{rng.randint(1, 99) / 7!r} {name}" for name in names][::order] for _ in range(2))
    return (
        f"Maximize\n {' + '.join(costs)}\nSubject To\n {' + '.join(weights)} <= 20\nBinary\n {' '.join(names)}\nEnd\n"
    )


@pytest.mark.parametrize("copy", ["commented", "mps", "reordered", "renamed"])
def test_copies_of_one_model_count_once(tmp_path, copy):
    for seed in range(10):
        (path := tmp_path / f"{seed}.lp").write_text(knapsack(seed))
        texts = {"commented": "\\ again\n" + knapsack(seed), "reordered": knapsack(seed, order=-1)}
        if copy == "mps":
            read_model(path).writeProblem(str(path.with_suffix(".mps")), verbose=False)
        else:
            path.with_suffix(".copy.lp").write_text(texts.get(copy, knapsack(seed, "stuvwxyz")))
    found = [path.name[0] for split in split_folder(Folder(tmp_path)).values() for path in split.files.values()]
    assert sorted(found) == list("0123456789")


def test_models_that_differ_in_one_number_or_one_set_are_no_copies(tmp_path):
    text = knapsack(0)
    sets = [text.replace("End", f"SOS\n s: S1:: a:1 {other}:2\nEnd") for other in "bc"]
    texts = [
        text,
        text.replace("<= 20", "<= 20.001"),
        text.replace("Max", "Min"),
        text.replace(" h\nEnd", "\nEnd"),
        *sets,
    ]
    for number, each in enumerate([*texts, "\\ again\n" + sets[0]]):
        (tmp_path / f"{number}.lp").write_text(each)
    assert all_files(Folder(tmp_path)).distinct == 6


@pytest.mark.parametrize("only_seen", [False, True])
def test_a_model_that_was_seen_never_becomes_a_test_model(tmp_path, only_seen):
    def names(earlier=()):
        splits = split_folder(Folder(tmp_path), Earlier(dict(earlier)))
        return {name: {path.name.split(".")[0] for path in split.files.values()} for name, split in splits.items()}

    for seed in range(10):
        (tmp_path / f"{seed}.lp").write_text(knapsack(seed))
    before, earlier = names(), splits_of([Source.load(str(tmp_path))])
    if only_seen:  # as a rule file has them
        earlier = {key: SEEN for key, split in earlier.items() if split != "test"}
    assert names(earlier) == before
    for seed in range(20):
        (tmp_path / f"{seed}.new.lp").write_text("\\ again\n" + knapsack(seed))
    after, seen = names(earlier), before["train"] | before["valid"]
    assert names()["test"] & seen and not after["test"] & seen and len(after["test"]) == 4
    assert only_seen or all(before[split] <= after[split] for split in before)
    (tmp_path / "test").mkdir()
    (tmp_path / f"{min(seen)}.lp").rename(tmp_path / "test" / f"{min(seen)}.lp")
    assert not names(earlier)["test"] & seen


@pytest.mark.parametrize(
    ("models", "planned", "sizes"),
    [
        (11, 8, [7, 2, 2]),
        (12, 8, [3, 1, 8]),
        (20, 8, [7, 3, 10]),
        (30, 8, [15, 5, 10]),
        (53, 8, [31, 11, 11]),
        (30, 19, [8, 3, 19]),
        (15, 19, [3, 1, 11]),
    ],
)
def test_a_folder_keeps_enough_test_models_for_a_verdict_if_it_can(tmp_path, models, planned, sizes):
    write(tmp_path, **{f"m{i}": i for i in range(models)})
    splits = Source.load(str(tmp_path), {"trial_solves": planned}).file_splits
    assert [splits[name].distinct for name in ("train", "valid", "test")] == sizes


def test_a_race_takes_each_model_but_the_test_models_before_it_repeats_one(tmp_path):
    write(tmp_path, **{f"m{i}": i for i in range(20)})
    source = Source.load(str(tmp_path))
    raced = [case.instance.sha256 for case in map(race_cases([source]), range(11))]
    assert raced[:10] == [*source.split("valid").files, *source.split("train").files] and raced[10] == raced[0]


def test_samples_that_were_stored_when_a_fifth_was_tested_keep_their_split(tmp_path):
    def test_models(*layers):
        return plan_sources([str(tmp_path / "models")], layers, tmp_path / "samples")[1][0].split("test").distinct

    write(tmp_path / "models", **{f"m{i}": i for i in range(20)})
    source = Source.load(str(tmp_path / "models"), {"jobs": 1})
    assert test_models() == 10
    fifths = {key[:12]: name for name, split in split_folder(source.folder).items() for key in split.files}
    collect([plan_splits(source.remembering(Earlier(fifths)), tmp_path / "samples")["train"]], 1, 60)
    assert test_models() == 4 and test_models({"tune.scip": True}) == 10
