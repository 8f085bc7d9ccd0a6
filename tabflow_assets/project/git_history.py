"""What git knows of a project: its files at a commit, and the commit that is checked out."""

import io
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from tabflow_assets.core.errors import InvalidProject, UsageError
from tabflow_assets.core.project import Project
from tabflow_assets.project.environment import PROJECT_FILE
from tabflow_assets.project.faults import owner_of
from tabflow_assets.project.loader import load_project
from tabflow_assets.project.queries import CACHE_FILE

_DEFINITIONS = (".yaml", ".sql", ".py", ".schema.json")
_DEFINITION_PATTERNS = [f"*{suffix}" for suffix in _DEFINITIONS]


class GitFailure(UsageError):
    pass


class Commit(NamedTuple):
    id: str
    author: str
    subject: str


@dataclass(frozen=True)
class Checkout:
    commit: str = ""
    """Empty outside a repository."""
    edited: frozenset[str] = frozenset()
    """The names whose files differ from the commit's. "" stands for a shared function."""

    def details_of(self, name: str) -> dict[str, Any]:
        """For an entry in the history."""
        if not self.commit:
            return {}
        is_edited = name in self.edited or "" in self.edited
        return {"commit": self.commit} | ({"uncommitted": True} if is_edited else {})


def checkout_of(folder: Path) -> Checkout:
    """An image that was built without its `.git` can name its commit in TABFLOW_COMMIT."""
    if commit := os.environ.get("TABFLOW_COMMIT"):
        return Checkout(commit)
    try:
        commit = resolve_commit(folder, "HEAD")
        files = changed_files(folder, commit, _DEFINITION_PATTERNS)
    except GitFailure:
        return Checkout()
    owners = ("" if file.startswith("functions/") else owner_of(file) for file in files)
    return Checkout(commit, frozenset(owner for owner in owners if owner is not None))


def last_change(folder: Path, commit: str, files: Sequence[str]) -> Commit | None:
    """The latest commit up to that one which touched these files, if this clone can tell."""
    with suppress(GitFailure):
        options = ("-1", "--no-show-signature", "--format=%H%x00%an%x00%s", "--end-of-options")
        if found := _git(folder, "log", *options, commit, "--", *files):
            return Commit(*found.decode(errors="replace").strip().split("\0", 2))
    return None


def resolve_commit(folder: Path, ref: str) -> str:
    try:
        found = _git(folder, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    except GitFailure as error:
        raise GitFailure(
            f'git cannot read "{ref}" in {folder}: {error}. '
            "Name a branch or commit that this clone has; a shallow one may need `git fetch`."
        ) from None
    return found.decode().strip()


def changed_files(folder: Path, commit: str, patterns: Sequence[str]) -> list[str]:
    """Those that match and differ from the commit's, by path in the project, new ones included."""
    options = ("--name-only", "--no-renames", "--relative", "-z")
    edited = _git(folder, "diff", *options, commit, "--", *patterns)
    new = _git(folder, "ls-files", "--others", "--exclude-standard", "-z", "--", *patterns)
    return sorted(_paths(edited + new))


@contextmanager
def project_at(folder: Path, commit: str, env: str | None = None) -> Iterator[Project]:
    """The project as the commit has it, in a folder that lasts as long as the block.

    It need not be valid: what is not is in `broken`, and also in `tables` if its columns can be
    told. It has no state, and must not be run.
    """
    with TemporaryDirectory(prefix="tabflow-") as temporary:
        copy = Path(temporary).resolve()
        (copy / PROJECT_FILE).write_text("name: none\n")
        for file, content in _files_at(folder, commit):
            (copy / file).parent.mkdir(parents=True, exist_ok=True)
            (copy / file).write_bytes(content)
        # With these, only the queries that differ are analysed, and variables read the same.
        for file in (CACHE_FILE, ".env"):
            with suppress(OSError):
                (copy / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(folder / file, copy / file)
        try:
            project = load_project(copy, env, offline=True)
        except InvalidProject as invalid:
            if invalid.project is None:
                raise
            project = invalid.project
        yield project


def _files_at(folder: Path, commit: str) -> Iterator[tuple[str, bytes]]:
    listed = _paths(_git(folder, "ls-tree", "-r", "-z", "--name-only", commit))
    files = [f for f in listed if f.endswith(_DEFINITIONS) and "\n" not in f and "../" not in f]
    # A link is followed only from the repository's root.
    prefix = os.fsdecode(_git(folder, "rev-parse", "--show-prefix")).removesuffix("\n")
    asked = os.fsencode("".join(f"{commit}:{prefix}{file}\n" for file in files))
    answers = io.BytesIO(_git(folder, "cat-file", "--batch", "--follow-symlinks", given=asked))
    for file in files:
        *head, size = answers.readline().split()
        if size.isdigit():
            content = answers.read(int(size) + 1)[:-1]
            if head[-1] == b"blob":
                yield file, content


def _paths(listed: bytes) -> list[str]:
    return [os.fsdecode(path) for path in listed.split(b"\0") if path]


def _git(folder: Path, *arguments: str, given: bytes = b"") -> bytes:
    command = ["git", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, input=given, capture_output=True, check=False)
    except OSError:
        raise GitFailure("git is not installed") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
        raise GitFailure(cause.split("\n")[0])
    return done.stdout
