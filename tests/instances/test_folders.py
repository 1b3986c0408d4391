import gzip
import tarfile

import pytest

from dso_branch import UserError
from dso_branch.instances.folders import all_files, split_folder


def model(number):
    return f"Maximize\n x\nSubject To\n 2 x <= {number}\nGeneral\n x\nEnd\n"


def write(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, number in files.items():
        (folder / f"{name}.lp").write_text(model(number))


def names(folder):
    return {split: sorted(path.stem for path in own.files.values()) for split, own in split_folder(folder).items()}


def test_the_split_depends_on_content_and_not_on_names_or_how_a_file_was_saved(tmp_path):
    write(tmp_path / "a", **{f"m{i}": i for i in range(10)})
    (tmp_path / "b").mkdir()
    for i in range(10):
        (tmp_path / "b" / f"z{9 - i}.lp.gz").write_bytes(gzip.compress(model(i).encode("utf-16")))
        (tmp_path / "b" / f"copy {i}.LP").write_bytes(model(i).replace("\n", "\r\n").encode("utf-8-sig"))
    a, b = ({split: set(own.files) for split, own in split_folder(tmp_path / name).items()} for name in "ab")
    assert a == b and [len(own) for own in a.values()] == [6, 2, 2] and len(set.union(*a.values())) == 10


def test_subfolders_are_honoured_and_a_copy_stays_out_of_training(tmp_path, caplog):
    write(tmp_path / "train", a=1, b=2, leak=4)
    write(tmp_path / "Valid", c=3)
    write(tmp_path / "test", d=4, e=5)
    assert names(tmp_path) == {"train": ["a", "b"], "valid": ["c"], "test": ["d", "e"]}
    assert "leak.lp is the same model as" in caplog.text and all_files(tmp_path).distinct == 5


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
    assert [path.name for path in all_files(tmp_path).files.values()] == ["a.lp", "knap.gz"]


def test_an_empty_folder(tmp_path):
    with pytest.raises(UserError, match="no models"):
        split_folder(tmp_path)
