"""Reads each table's own files, before anything is known of the other tables."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter

from tabflow_assets.core.errors import InvalidProject, Problem, suggestion
from tabflow_assets.core.extract import Extract
from tabflow_assets.core.records import digest_of
from tabflow_assets.core.schema import Schema
from tabflow_assets.core.table import LAYERS, PythonSource, SqlSource
from tabflow_assets.core.table_settings import TableSettings
from tabflow_assets.project.files import YamlFile
from tabflow_assets.project.queries import QueryReader
from tabflow_assets.project.schema_file import parse_schema
from tabflow_assets.project.settings_reader import SettingsReader

_TABLE_SUFFIXES = (".schema.json", ".yaml", ".sql", ".py")
_NEAR_MISSES = {".yml": ".yaml", ".json": ".schema.json"}


def find_tables(reader: SettingsReader) -> dict[str, set[str]]:
    """Each table's name, with the suffixes of its files."""
    tables: dict[str, set[str]] = defaultdict(set)
    for layer in LAYERS:
        for stem, suffix in find_files(reader, layer, _TABLE_SUFFIXES):
            name = f"{layer}.{stem}"
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", stem):
                fault = "a table's name is a letter, then letters, digits and _. Rename the file."
                reader.problems.append(Problem(f"{layer}/{stem}{suffix}", None, fault))
            else:
                tables[name].add(suffix)
    by_folded: dict[str, str] = {}
    for name, suffixes in tables.items():
        if (twin := by_folded.setdefault(name.lower(), name)) != name:
            file = name.replace(".", "/") + min(suffixes)
            fault = f"{name} and {twin} differ only in case. Rename one."
            reader.problems.append(Problem(file, None, fault))
    return dict(tables)


def find_files(
    reader: SettingsReader, folder: str, suffixes: tuple[str, ...]
) -> Iterator[tuple[str, str]]:
    """The stem and suffix of each file. One that was surely meant to count is never passed over."""
    path = reader.folder / folder
    for entry in sorted(path.iterdir()) if path.is_dir() else ():
        name = entry.name
        if name.startswith((".", "_", "#", "~")):
            continue
        if suffix := next((s for s in suffixes if name.endswith(s)), None):
            yield name.removesuffix(suffix), suffix
        elif meant := _meant(name, suffixes):
            reader.problems.append(Problem(f"{folder}/{name}", None, f"rename it to {meant}."))
        elif entry.is_dir() and any(next(entry.glob(f"*{s}"), None) for s in suffixes):
            fault = f"files in subfolders are not read. Move them to {folder}/, or start it with _."
            reader.problems.append(Problem(f"{folder}/{name}", None, fault))


def _meant(name: str, suffixes: tuple[str, ...]) -> str | None:
    for written, suffix in (*((s, s) for s in suffixes), *_NEAR_MISSES.items()):
        if suffix in suffixes and name.lower().endswith(written):
            return name[: -len(written)] + suffix
    return None


@dataclass
class TableDraft:
    """Whatever could be read. What is None was faulty, and has been reported."""

    name: str
    yaml: YamlFile
    settings: TableSettings | None = None
    schema: Schema | None = None
    source: SqlSource | PythonSource | None = None
    source_fingerprint: str = ""
    reads: dict[str, Problem] = field(default_factory=dict)
    """Each table that it reads, with the place that names it."""

    @property
    def in_lake(self) -> bool:
        return self.name.startswith("lake.")

    def file(self, suffix: str) -> str:
        return self.name.replace(".", "/") + suffix


def read_draft(
    reader: SettingsReader,
    queries: QueryReader,
    functions: dict[str, str],
    name: str,
    suffixes: set[str],
) -> TableDraft:
    draft = TableDraft(name, YamlFile(name.replace(".", "/") + ".yaml"))
    reader.problems += _missing_files(draft, suffixes)
    yaml = reader.yaml(draft.yaml.name) if ".yaml" in suffixes else draft.yaml
    if yaml is not None and (".yaml" in suffixes or not draft.in_lake):
        draft.yaml = yaml
        content = dict(yaml.content)
        if not reader.extracts and "extract" in content:
            # Only its keys are checked, so that a laptop needs none of the source's secrets.
            reader.settings(Extract, yaml, content.pop("extract"), ("extract",), fill=False)
        draft.settings = reader.settings(TableSettings, yaml, content)
    if ".schema.json" in suffixes and (text := reader.text(draft.file(".schema.json"))) is not None:
        try:
            draft.schema = parse_schema(draft.file(".schema.json"), text)
        except InvalidProject as refusal:
            reader.problems += refusal.problems
    if ".sql" in suffixes and not draft.in_lake:
        _read_sql(reader, queries, functions, draft)
    elif ".py" in suffixes and not draft.in_lake:
        _read_python(reader, draft)
    return draft


def _missing_files(draft: TableDraft, suffixes: set[str]) -> list[Problem]:
    faults = []
    sources = suffixes & {".sql", ".py"}
    if draft.in_lake and sources:
        faults.append("a lake table is loaded from files. Move this to warehouse/ or mart/.")
    elif draft.in_lake and ".yaml" not in suffixes:
        faults.append(f"{draft.name} needs {draft.file('.yaml')}, to say where its files are.")
    elif not draft.in_lake and len(sources) != 1:
        faults.append(f"{draft.name} needs exactly one of {draft.file('.sql')} and .py.")
    if ".schema.json" not in suffixes:
        faults.append(f"{draft.name} needs {draft.file('.schema.json')}, to list its columns.")
    return [Problem(draft.file(min(sources or suffixes)), None, fault) for fault in faults]


def _read_sql(
    reader: SettingsReader, queries: QueryReader, functions: dict[str, str], draft: TableDraft
) -> None:
    file = draft.file(".sql")
    if (text := reader.text(file)) is None:
        return
    outline = queries.outline(file, text)
    reader.problems += outline.problems
    for reference in outline.tables:
        draft.reads.setdefault(reference.name, Problem(reference.file or file, reference.line, ""))
    if not outline.problems:
        draft.source = SqlSource(text, {path: functions[path] for path in outline.function_files})
        draft.source_fingerprint = outline.fingerprint


def _read_python(reader: SettingsReader, draft: TableDraft) -> None:
    file = draft.file(".py")
    for name in draft.settings.inputs if draft.settings else ():
        draft.reads[name] = draft.yaml.problem(("inputs", name), "")
    if (text := reader.text(file)) is None:
        return
    try:
        module = ast.parse(text)
    except SyntaxError as error:
        reader.problems.append(Problem(file, error.lineno, f"this is not Python: {error.msg}."))
        return
    if not any(_binds_build(node) for node in ast.walk(module)):
        fault = "it must define build(inputs, day), which returns a DataFrame."
        reader.problems.append(Problem(file, 1, fault))
        return
    draft.source = PythonSource(reader.folder / file, text)
    draft.source_fingerprint = digest_of(_meaning(module))


def _binds_build(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return node.id == "build" and isinstance(node.ctx, ast.Store)
    if isinstance(node, ast.alias):
        return (node.asname or node.name) == "build"
    return isinstance(node, ast.FunctionDef) and node.name == "build"


def _meaning(node: object) -> list[str]:
    """The syntax tree without docstrings, or the empty fields that new Pythons add."""
    if isinstance(node, list):
        return ["[", *(word for item in node for word in _meaning(item)), "]"]
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return []
    if not isinstance(node, ast.AST):
        return [repr(node)]
    fields = [(name, value) for name, value in ast.iter_fields(node) if value not in (None, [])]
    return [type(node).__name__, *(w for name, value in fields for w in (name, *_meaning(value)))]


def unknown_table(name: str, declared: Mapping[str, object]) -> str:
    in_a_layer = [table for table in declared if table.partition(".")[2] == name]
    hint = f' Did you mean "{in_a_layer[0]}"?' if in_a_layer else suggestion(name, declared)
    return f'"{name}" is not a table of this project.{hint}'


def build_order(drafts: Mapping[str, TableDraft], problems: list[Problem]) -> list[str]:
    edges = {name: _known_inputs(draft, drafts, problems) for name, draft in drafts.items()}
    while True:
        try:
            return _by_layer(edges)
        except CycleError as error:
            cycle = list(reversed(error.args[1]))
            message = f"tables read each other in a cycle: {' -> '.join(cycle)}. Remove one link."
            problems.append(replace(drafts[cycle[0]].reads[cycle[1]], message=message))
            edges[cycle[0]].remove(cycle[1])


def _by_layer(edges: Mapping[str, list[str]]) -> list[str]:
    """Layer by layer, which is a valid order wherever no table reads a later layer."""
    order = list(TopologicalSorter(edges).static_order())
    return sorted(order, key=_layer_number)


def _known_inputs(
    draft: TableDraft, drafts: Mapping[str, TableDraft], problems: list[Problem]
) -> list[str]:
    for name, place in draft.reads.items():
        if name not in drafts:
            problems.append(replace(place, message=unknown_table(name, drafts)))
        elif _layer_number(name) > _layer_number(draft.name):
            message = (
                f"{draft.name} may read only its own layer and earlier ones, not {name}. "
                "Move one of them."
            )
            problems.append(replace(place, message=message))
    return [name for name in draft.reads if name in drafts]


def _layer_number(name: str) -> int:
    return LAYERS.index(name.partition(".")[0])
