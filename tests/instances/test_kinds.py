import dso_branch
from dso_branch.data.source import Source
from tests.support.series import window, write_days


def sizes(folder):
    return [len(files) for files in Source.load(str(folder)).kinds]


def write_numbered(folder, counts):
    for count in counts:
        names = [f"x{j}" for j in range(count)]
        (folder / f"{count}.lp").write_text(
            f"Maximize\n x0\nSubject To\n {' + '.join(names)} <= 3\nBinary\n {' '.join(names)}\nEnd\n"
        )


def test_two_stages_are_told_apart_by_their_variables_and_profile_says_so(tmp_path, caplog):
    write_days(tmp_path, range(4), sites=3, customers=3)
    write_days(tmp_path, [9], sites=12, customers=24)
    assert sizes(tmp_path) == [5]
    for number in range(3):
        window(number, hours=4).writeProblem(str(tmp_path / f"window{number}.lp"), verbose=False)
    result = dso_branch.profile(tmp_path, settings={"jobs": 1})
    assert "mixes 2 kinds of model: 5 like day0.mps, 3 like window0.lp" in caplog.text
    assert result["kinds"][1] == [str(tmp_path / f"window{number}.lp") for number in range(3)]


def test_numbered_variables_go_by_a_gap_in_their_number(tmp_path):
    write_numbered(tmp_path, [5, 6, 7, 60, 61, 62])
    assert sizes(tmp_path) == [3, 3]
    write_numbered(tmp_path, [20])
    assert sizes(tmp_path) == [7]
