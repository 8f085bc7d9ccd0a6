"""The `tabflow` command. Each command's module imports its heavy parts only when it runs."""

import atexit
import gc
import sys
from importlib import import_module
from typing import Annotated

import typer

from tabflow_assets.cli.output import guarded
from tabflow_assets.core.errors import TabflowError, UsageError, disk_failure
from tabflow_assets.core.version import VERSION

# By help panel: the words that a user types, and the module that has their `command_WORDS`.
_COMMANDS = {
    "Start": {"demo": "start", "init": "start", "validate": "start"},
    "Work": {"run": "run", "refresh": "run", "query": "query", "up": "up"},
    "Look": {"status": "status", "why": "why", "log": "log", "cost": "cost", "doctor": "take_over"},
    "Change": {
        "test": "test",
        "diff": "diff",
        "schema infer": "schema",
        "schema plan": "schema",
        "schema apply": "schema",
        "restate": "restate",
        "drop": "schema",
        "erase": "erase",
    },
    "Take over": {
        "import tableau": "take_over",
        "import bigquery": "take_over",
        "adopt": "take_over",
    },
}
_GROUPS = {
    "schema": "Compare, migrate and draft schemas.",
    "import": "Write project files for what already exists.",
}


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"tabflow {VERSION}")
        raise typer.Exit


def _global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Files to BigQuery tables to verified Tableau refreshes. Start with `tabflow demo`."""


def build_app(typed: str | None = None) -> typer.Typer:
    """Given the command that was typed, only that one is loaded."""
    app = typer.Typer(
        callback=_global_options,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        # `color` keeps Typer from dropping escape sequences, which the streams spell out instead.
        context_settings={"help_option_names": ["--help", "-h"], "color": True},
    )
    entries = [(panel, *entry) for panel, group in _COMMANDS.items() for entry in group.items()]
    groups: dict[str, typer.Typer] = {}
    for panel, words, module in [e for e in entries if e[1].split()[0] == typed] or entries:
        function = "_".join(["command", *words.split()])
        command = guarded(getattr(import_module(f"tabflow_assets.cli.{module}"), function))
        group, _, name = words.rpartition(" ")
        if not group:
            app.command(name, rich_help_panel=panel)(command)
            continue
        if group not in groups:
            groups[group] = typer.Typer(help=_GROUPS[group], no_args_is_help=True)
            app.add_typer(groups[group], name=group, rich_help_panel=panel)
        groups[group].command(name)(command)
    return app


def main() -> None:
    # Most objects here are modules, which the collector would otherwise scan again and again.
    gc.set_threshold(200_000)
    # Or Python would take them apart one by one as it exits, for a fifth of a short run's time.
    atexit.register(gc.freeze)
    arguments = [_not_an_option(argument) for argument in _options_last(sys.argv[1:])]
    for stream in (sys.stdout, sys.stderr):
        # Names such as 広告レポート must not crash a console that cannot show them.
        getattr(stream, "reconfigure", dict)(errors="backslashreplace")
    try:
        build_app(arguments[0] if arguments else None)(arguments, prog_name="tabflow")
    except KeyboardInterrupt:
        sys.exit(130)
    except TabflowError as error:
        typer.echo(str(error), err=True, color=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        if (failure := disk_failure(error)) is None:
            raise
        typer.echo(str(failure), err=True)
        sys.exit(1)


def _not_an_option(argument: str) -> str:
    """SQL may open with a comment."""
    return f" {argument}" if argument.startswith("--") and "\n" in argument else argument


def _options_last(arguments: list[str]) -> list[str]:
    """Lets --project and --env stand before the command, too."""
    start = 0
    while start < len(arguments) and arguments[start].split("=")[0] in ("--project", "--env"):
        start += 1 if "=" in arguments[start] else 2
    words = 2 if arguments[start : start + 1] and arguments[start] in _GROUPS else 1
    return [*arguments[start : start + words], *arguments[:start], *arguments[start + words :]]
