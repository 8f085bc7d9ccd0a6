"""Reads the text, the YAML and the variables of a project's files."""

import io
import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from tabflow_assets.core.errors import InvalidProject, Problem

LARGEST_FILE = 4 << 20
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)\}")
_SHORTEST_SECRET = 4
_CLIENT_PREFIXES = ("AWS_", "STORAGE_EMULATOR_HOST")
KeyPath = tuple[str | int, ...]

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_MOST_VALUES = 200_000
_DEEPEST = 40
_MERGE = "tag:yaml.org,2002:merge"


def read_text(folder: Path, file: str) -> str:
    try:
        with (folder / file).open("rb") as stream:
            data = stream.read(LARGEST_FILE + 1)
    except OSError as error:
        raise refusal(file, None, f"it cannot be read: {error.strerror}.") from None
    if len(data) > LARGEST_FILE:
        raise refusal(file, None, f"it is over {LARGEST_FILE >> 20} MB, a project file's limit.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise refusal(file, line, "this is not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise refusal(file, None, "this is not UTF-8 text. Save the file as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def refusal(file: str, line: int | None, message: str) -> InvalidProject:
    return InvalidProject([Problem(file, line, message)])


class Variables:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._used: dict[str, str] = {}

    def fill(self, value: Any, path: KeyPath, unset: list[tuple[KeyPath, str]]) -> Any:
        """Variables with no value are left as written and noted in `unset`. `$${X}` is `${X}`."""
        if isinstance(value, dict):
            return {key: self.fill(item, (*path, key), unset) for key, item in value.items()}
        if isinstance(value, list):
            return [self.fill(item, (*path, index), unset) for index, item in enumerate(value)]
        if not isinstance(value, str):
            return value

        def substitute(found: re.Match[str]) -> str:
            escaped, name = found.groups()
            if escaped:
                return found[0][1:]
            given = os.environ.get(name, self._dotenv.get(name))
            if given is None:
                unset.append((path, name))
                return found[0]
            self._used[name] = given
            return given

        return _VARIABLE.sub(substitute, value)

    def export_client_settings(self) -> None:
        """Passes on the lines of `.env` that Google's and Amazon's clients read for themselves."""
        for name, value in self._dotenv.items():
            if value is not None and name.startswith(_CLIENT_PREFIXES):
                os.environ.setdefault(name, value)

    def conceal(self, message: str) -> str:
        """Puts each variable's name back in place of its value, which may be a secret."""
        for name, value in self._used.items():
            if len(value) >= _SHORTEST_SECRET:
                message = message.replace(value, f"${{{name}}}")
        return message

    @cached_property
    def _dotenv(self) -> dict[str, str | None]:
        if not (self._folder / ".env").is_file():
            return {}
        from dotenv import dotenv_values

        text = read_text(self._folder, ".env")
        return dotenv_values(stream=io.StringIO(text), interpolate=False)


@dataclass
class YamlFile:
    name: str
    content: dict[str, Any] = field(default_factory=dict)
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def problem(self, path: KeyPath, message: str) -> Problem:
        """At the key's line, or else at that of the nearest section above it."""
        while path and path not in self.lines:
            path = path[:-1]
        return Problem(self.name, self.lines.get(path, 1), message)


def parse_yaml(name: str, text: str) -> YamlFile:
    file = YamlFile(name)
    if re.search(rf"[\[{{]{{{_DEEPEST}}}", re.sub(r"[^\[\]{}]", "", text)):
        raise refusal(name, None, f"it nests over {_DEEPEST} levels deep.")
    try:
        root = yaml.compose(text, Loader=_Loader)
    except yaml.YAMLError as error:
        raise _syntax_refusal(name, text, error) from None
    content = _value(root, (), file) if root is not None else None
    if not isinstance(content, dict | None):
        raise refusal(name, 1, "it must hold `key: value` lines, with a space after each colon.")
    file.content = content or {}
    return file


def _syntax_refusal(name: str, text: str, error: yaml.YAMLError) -> Exception:
    mark = getattr(error, "problem_mark", None)
    cause = getattr(error, "problem", None) or "it holds a control character"
    line = text.split("\n")[mark.line : mark.line + 1] if mark else []
    if line and re.match(r" *\t", line[0]):
        fix = "Indent with spaces, not tabs."
    elif line and re.search(r"\{date|\$\{|: +[*%@`]", line[0]):
        fix = "Put the value in quotes."
    else:
        fix = "Check the indentation, quotes and brackets here and just above."
    return refusal(name, mark.line + 1 if mark else None, f"this is not YAML: {cause}. {fix}")


def _value(node: yaml.Node, path: KeyPath, file: YamlFile) -> Any:
    if len(path) > _DEEPEST or len(file.lines) > _MOST_VALUES:
        raise refusal(file.name, None, "it nests too deeply, or its aliases repeat too much.")
    if isinstance(node, yaml.MappingNode):
        return _mapping(node, path, file)
    if isinstance(node, yaml.SequenceNode):
        items = []
        for index, item in enumerate(node.value):
            file.lines[*path, index] = item.start_mark.line + 1
            items.append(_value(item, (*path, index), file))
        return items
    in_list = bool(path) and isinstance(path[-1], int)
    return node.value if getattr(node, "style", None) else _plain(node.value, in_list)


def _mapping(node: yaml.MappingNode, path: KeyPath, file: YamlFile) -> dict[str, Any]:
    inherited: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise refusal(file.name, line, "a value that starts with { must be in quotes.")
        if key.tag == _MERGE:
            for base in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                merged = _value(base, (*path, "<<"), file)
                inherited = {**(merged if isinstance(merged, dict) else {}), **inherited}
        elif key.value in own:
            first = file.lines[*path, key.value]
            raise refusal(file.name, line, f'"{key.value}" is also on line {first}. Keep one.')
        else:
            file.lines[*path, key.value] = line
            own[key.value] = _value(value, (*path, key.value), file)
    return {**inherited, **own}


def _plain(text: str, in_list: bool) -> object:
    """Text stays text unless it would be written back the same: NO, 007 and 9:30 are not lost."""
    if text in ("", "~", "null", "Null", "NULL") and not in_list:
        return None
    if text in ("true", "false") and not in_list:
        return text == "true"
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
        return int(text)
    if re.fullmatch(r"-?[0-9]+\.[0-9]+", text) and repr(float(text)) == text:
        return float(text)
    return text
