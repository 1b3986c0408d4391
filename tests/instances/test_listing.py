import os

import pytest

from dso_branch import UserError
from dso_branch.data.source import Source
from dso_branch.instances import listing
from dso_branch.instances.listing import Folder
from dso_branch.instances.reading import files
from dso_branch.runtime import storage
from dso_branch.workers import open_pool
from dso_branch.workers.pool import Job


def write(folder, numbers):
    for number in numbers:
        (folder / f"{number}.lp").write_text(f"Maximize\n {number} x\nSubject To\n x <= 3\nEnd\n")


@pytest.fixture
def read(monkeypatch):
    """The names of the files that are read, by a process that has hashed none yet."""
    names, entry = [], listing._entry
    monkeypatch.setattr(listing, "_entry", lambda path: names.append(path.name) or entry(path))
    monkeypatch.setattr(files, "HASHES", {})
    return names


def test_a_later_command_reads_only_what_is_new_or_changed_even_under_the_old_date_and_size(tmp_path, read):
    write(tmp_path, range(1, 6))
    first = Folder(tmp_path).models
    read.clear()
    assert Folder(tmp_path).models == first and not read

    status = (path := tmp_path / "1.lp").stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # the file system's clock is coarse
        path.write_text(path.read_text().replace("3", "4"))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    write(tmp_path, [6])
    assert len({*Folder(tmp_path).models} - {*first}) == 2 and read == ["1.lp", "6.lp"]


def test_a_cache_that_is_damaged_or_cannot_be_written_costs_only_time(tmp_path, monkeypatch):
    write(tmp_path, range(1, 4))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    expected = Folder(tmp_path).models
    (cached,) = storage.cache_folder().glob("listings/*")
    assert tmp_path.name not in cached.read_text() and ".lp" not in cached.read_text()
    cached.write_text(cached.read_text()[:90])
    assert Folder(tmp_path).models == expected
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "1.lp"))
    assert Folder(tmp_path).models == expected


def test_models_that_arrive_during_a_job_change_none_of_its_splits(tmp_path):
    write(tmp_path, range(1, 11))
    source = Source.load(str(tmp_path))
    before = source.split("test").files
    write(tmp_path, range(11, 40))
    assert (
        source.collecting(size="medium").split("test").files == before != Source.load(str(tmp_path)).split("test").files
    )


@pytest.mark.parametrize(
    "disturb", [lambda path: path.unlink(), lambda path: path.write_text(path.read_text() + "\\ x\n")]
)
def test_a_model_that_is_removed_or_changed_on_its_way_to_a_worker_is_named(tmp_path, disturb):
    write(tmp_path, range(1, 6))
    instance = Source.load(str(tmp_path)).split("test")[0]
    disturb(instance.path)
    with pytest.raises(UserError, match=f"{instance.name} was removed or changed"), open_pool(1) as pool:
        list(pool.run(lambda machine: Job("", None, repr, (instance,))))
