import fcntl

import pytest

from tabflow_assets.core.errors import TransientError
from tabflow_assets.storage.local import LocalRoot
from tabflow_assets.storage.root import FileChanged


def test_a_file_that_grows_while_it_is_read_is_noticed(tmp_path):
    (tmp_path / "a.csv").write_text("n\n1\n")
    root = LocalRoot("landing", tmp_path)
    (listed,) = root.list("landing/", bool)
    with pytest.raises(FileChanged, match=r"landing/a\.csv"), root.open(listed):
        (tmp_path / "a.csv").write_text("n\n1\n2\n")


def test_equal_bytes_have_equal_digests_whatever_their_name(tmp_path):
    for name, text in (("a", "1"), ("b", "1"), ("c", "2")):
        (tmp_path / name).write_text(text)
    a, b, c = (file.digest for file in LocalRoot("landing", tmp_path).list("landing/", bool))
    assert a == b != c


def test_a_put_file_appears_whole_and_leaves_nothing_else(tmp_path):
    (source := tmp_path / "source").write_text("rows")
    LocalRoot("out", tmp_path / "root").put(source, "out/new/a.csv")
    assert [file.read_text() for file in (tmp_path / "root/new").iterdir()] == ["rows"]


def test_a_file_that_cannot_be_examined_is_named(tmp_path):
    (day := tmp_path / "day").mkdir()
    (day / "a.csv").touch()

    def bar_the_way(path):
        # Stands for a folder of mode 644, which would not stop a superuser.
        day.rename(tmp_path / "away")
        day.touch()
        return True

    with pytest.raises(TransientError, match=r"landing/day/a\.csv cannot be listed"):
        LocalRoot("landing", tmp_path).list("landing/day/", bar_the_way)


def test_a_file_in_the_place_of_a_folder_is_named_when_a_put_fails(tmp_path):
    (source := tmp_path / "taken").write_text("rows")
    with pytest.raises(TransientError, match=r"out/taken/a\.csv cannot be written"):
        LocalRoot("out", tmp_path).put(source, "out/taken/a.csv")


def test_drafts_that_a_kill_left_are_removed_and_those_in_use_are_not(tmp_path):
    names = [f".tabflow-{'a' * 32}.tmp", f".tabflow-{'b' * 32}.tmp", f".{'c' * 32}.tmp", ".own.tmp"]
    abandoned, in_use, unmarked, foreign = (tmp_path / name for name in names)
    for file in (abandoned, in_use, unmarked, foreign):
        file.write_text("half")
    root = LocalRoot("out", tmp_path)
    with in_use.open("ab") as writer:
        fcntl.flock(writer, fcntl.LOCK_EX)
        root.list("out/a", bool)
        assert set(tmp_path.iterdir()) == {in_use, unmarked, foreign}
        root.put(foreign, "out/a.csv")
        assert set(tmp_path.iterdir()) == {in_use, foreign, tmp_path / "a.csv"}
