"""Writes for people and for programs."""

import json
import re
import sys
from contextlib import suppress

import typer

from tabflow_assets.cli.terminal import printable, style
from tabflow_assets.model.errors import InvalidCall

_LEFT_RAW_BY_JSON = re.compile(r"[\x7f-\x9f]")


def json_text(value: object, *, indent: int | None = None, ensure_ascii: bool = False) -> str:
    """The value as JSON, exactly, and with no control character left raw."""
    text = json.dumps(value, indent=indent, ensure_ascii=ensure_ascii)
    return _LEFT_RAW_BY_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def print_json(value: object) -> None:
    # Escaped unless the output is UTF-8, so that it is valid JSON on any console.
    plain = (sys.stdout.encoding or "").lower().replace("-", "") == "utf8"
    typer.echo(json_text(value, indent=2, ensure_ascii=not plain))


def warn(message: str) -> None:
    typer.echo(f"{style('warning', 'yellow')}: {message}", err=True)


def complain(message: str) -> None:
    indented = message.replace("\n", "\n  ")
    typer.echo(f"{style('error', 'red', bold=True)}: {indented}", err=True)


def confirm(question: str, *, yes: bool) -> None:
    """Returns only if the user agrees."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise InvalidCall(f"{question} Nothing was changed. Add --yes to go ahead.")
    with suppress(typer.Abort):
        if typer.confirm(printable(question), err=True):
            return
    raise InvalidCall("Nothing was changed.")
