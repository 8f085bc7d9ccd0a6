"""Writes the example project, or a starter one, into a folder."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from pathlib import Path

from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.partitions import ONE_DAY
from tabflow_assets.example.data import write_landing

_HERE = Path(__file__).parent
_IGNORED = ".tabflow/\n.env\nlanding/\n"
_EXAMPLE_MARK = "name: calendar_demo\n"
_FIRST_ORDERS = "order_id,product,amount\nA-1,pen,1.50\nA-2,ink,4.25\nA-3,pen,3.00\n"


def install_example(folder: Path) -> None:
    """An earlier demo is left as it is, with any edits."""
    with _plain_errors(folder):
        head = folder / "tabflow.yaml"
        if head.is_file() and head.read_text("utf-8", "replace").startswith(_EXAMPLE_MARK):
            return
        if folder.exists() and any(folder.iterdir()):
            raise UsageError(f"{folder} is not empty, so nothing was written. Name a new folder.")
        write_landing(folder / "landing")
        _write(folder, _template("project"))


def install_starter(folder: Path, today: date) -> None:
    first = today - ONE_DAY
    name = json.dumps(folder.resolve().name or "project", ensure_ascii=False)
    files = {
        path: text.replace("FIRST_DAY", str(first)).replace("PROJECT_NAME", name)
        for path, text in _template("starter").items()
    }
    files[".github/workflows/tabflow.yaml"] = (_HERE / "pull_request.yaml").read_text("utf-8")
    files[f"landing/orders/dt={first}/orders.csv"] = _FIRST_ORDERS
    with _plain_errors(folder):
        if taken := [path for path in files if (folder / path).exists()]:
            raise UsageError(
                f"{folder / min(taken, key=len)} exists already, so nothing was written. "
                "Name a new folder."
            )
        _write(folder, files)


def _template(name: str) -> dict[str, str]:
    root = _HERE / name
    return {
        file.relative_to(root).as_posix(): file.read_text(encoding="utf-8")
        for file in sorted(root.rglob("*.*"))
        if file.suffix in (".yaml", ".json", ".sql", ".py", ".csv")
    }


def _write(folder: Path, files: Mapping[str, str]) -> None:
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")
    ignore = folder / ".gitignore"
    known = ignore.read_text("utf-8", "replace").splitlines() if ignore.exists() else []
    with ignore.open("a", encoding="utf-8") as stream:
        new = [line for line in _IGNORED.splitlines() if line not in known]
        stream.write("\n" * bool(known and new) + "".join(f"{line}\n" for line in new))


@contextmanager
def _plain_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"{folder} cannot be written: {error.strerror}.") from None
