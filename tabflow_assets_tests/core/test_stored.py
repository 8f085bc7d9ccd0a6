import pytest

from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.stored import read_versioned, write_atomically


def test_a_text_or_a_copy_replaces_the_file_and_leaves_no_draft(tmp_path):
    first, second = tmp_path / "new/first", tmp_path / "new/second"
    write_atomically(first, "広告\n")
    write_atomically(second, "old")
    write_atomically(second, first)
    assert second.read_bytes() == "広告\n".encode()
    assert sorted(first.parent.iterdir()) == [first, second]


def test_a_write_that_fails_leaves_what_was_there(tmp_path):
    (tmp_path / "folder/kept").mkdir(parents=True)
    with pytest.raises(IsADirectoryError):
        write_atomically(tmp_path / "folder", "text")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["folder", "kept"]


@pytest.mark.parametrize("version", [1, 2])
def test_the_present_format_and_earlier_ones_are_read(version):
    assert read_versioned(f'{{"format": {version}, "a": 5}}', 2, "the note")["a"] == 5


def test_a_newer_format_is_refused_by_name():
    with pytest.raises(UsageError, match=r"wrote the note \(format 3\)\. Upgrade Tabflow"):
        read_versioned('{"format": 3}', 2, "the note")
