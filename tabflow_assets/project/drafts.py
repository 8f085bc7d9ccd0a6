"""Reads each table's own files, before anything is known of the other tables."""

import ast
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from tabflow_assets.core.errors import InvalidProject, Problem, suggestion
from tabflow_assets.core.extract import Extract
from tabflow_assets.core.records import digest_of
from tabflow_assets.core.schema import Schema
from tabflow_assets.core.table import LAYERS, SCHEMA_SUFFIX, PythonSource, SqlSource, table_file
from tabflow_assets.core.table_settings import TableSettings
from tabflow_assets.project.files import YamlFile
from tabflow_assets.project.queries import QueryReader
from tabflow_assets.project.schema_file import parse_schema
from tabflow_assets.project.settings_reader import SettingsReader

_TABLE_SUFFIXES = (".schema.json", ".yaml", ".sql", ".py")
_PASSED_OVER = (".", "_", "#", "~")
_NEAR_MISSES = {".yml": ".yaml", ".json": ".schema.json"}


@dataclass
class TableFiles:
    subfolder: str
    suffixes: set[str] = field(default_factory=set)


def find_tables(reader: SettingsReader) -> dict[str, TableFiles]:
    """Each table's name, with its files."""
    tables: dict[str, TableFiles] = {}
    for layer in LAYERS:
        for path, suffix in _find_table_files(reader, layer):
            subfolder, _, stem = path.rpartition("/")
            name, file = f"{layer}.{stem}", f"{layer}/{path}{suffix}"
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", stem):
                fault = "a table's name is a letter, then letters, digits and _. Rename the file."
                reader.problems.append(Problem(file, None, fault))
            elif (files := tables.setdefault(name, TableFiles(subfolder))).subfolder != subfolder:
                fault = (
                    f"{table_file(name, files.subfolder, min(files.suffixes))} also defines "
                    f"{name}, as a subfolder is no part of a name. Put a table's files in one "
                    "folder, or rename one."
                )
                reader.problems.append(Problem(file, None, fault))
            else:
                files.suffixes.add(suffix)
    by_folded: dict[str, str] = {}
    for name, files in tables.items():
        if (twin := by_folded.setdefault(name.lower(), name)) != name:
            file = table_file(name, files.subfolder, min(files.suffixes))
            fault = f"{name} and {twin} differ only in case. Rename one."
            reader.problems.append(Problem(file, None, fault))
    return tables


def _find_table_files(reader: SettingsReader, layer: str) -> Iterator[tuple[str, str]]:
    """The path below the layer's folder, less its suffix, and the suffix of each file."""
    for path, subfolders, names in os.walk(reader.folder / layer, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(_PASSED_OVER))
        folder = Path(path).relative_to(reader.folder).as_posix()
        if folder != layer and not any(name.endswith(_TABLE_SUFFIXES) for name in names):
            # A folder of samples or seeds: its JSON files are not misnamed schemas.
            names = [name for name in names if not name.lower().endswith(".json")]
        for stem, suffix in _with_suffixes(reader, folder, names, _TABLE_SUFFIXES):
            yield f"{folder}/{stem}".partition("/")[2], suffix


def find_files(
    reader: SettingsReader, folder: str, suffixes: tuple[str, ...]
) -> Iterator[tuple[str, str]]:
    """The stem and suffix of each file, in a folder that has no subfolders."""
    path = reader.folder / folder
    names = [entry.name for entry in path.iterdir()] if path.is_dir() else []
    for name in sorted(name for name in names if not name.startswith(_PASSED_OVER)):
        if (path / name).is_dir() and any(any((path / name).glob(f"*{s}")) for s in suffixes):
            fault = f"files in subfolders are not read. Move them to {folder}/, or start it with _."
            reader.problems.append(Problem(f"{folder}/{name}", None, fault))
    return _with_suffixes(reader, folder, names, suffixes)


def _with_suffixes(
    reader: SettingsReader, folder: str, names: list[str], suffixes: tuple[str, ...]
) -> Iterator[tuple[str, str]]:
    """A file that was surely meant to count is never passed over."""
    for name in sorted(name for name in names if not name.startswith(_PASSED_OVER)):
        if suffix := next((s for s in suffixes if name.endswith(s)), None):
            yield name.removesuffix(suffix), suffix
        elif meant := _meant(name, suffixes):
            reader.problems.append(Problem(f"{folder}/{name}", None, f"rename it to {meant}."))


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
    subfolder: str = ""
    columns_from: str = SCHEMA_SUFFIX
    """As in `Table`. Unless it is the schema file's, `schema` is None until it is inferred."""

    @property
    def in_lake(self) -> bool:
        return self.name.startswith("lake.")

    def file(self, suffix: str) -> str:
        return table_file(self.name, self.subfolder, suffix)


def read_draft(
    reader: SettingsReader,
    queries: QueryReader,
    functions: dict[str, str],
    name: str,
    files: TableFiles,
) -> TableDraft:
    suffixes, subfolder = files.suffixes, files.subfolder
    draft = TableDraft(name, YamlFile(table_file(name, subfolder, ".yaml")), subfolder=subfolder)
    if SCHEMA_SUFFIX not in suffixes and not draft.in_lake and ".py" not in suffixes:
        draft.columns_from = ".sql" if ".sql" in suffixes else ".yaml"
    yaml = reader.yaml(draft.yaml.name) if ".yaml" in suffixes else draft.yaml
    if yaml is not None and (".yaml" in suffixes or not draft.in_lake):
        draft.yaml = yaml
        content = dict(yaml.content)
        if not reader.extracts and "extract" in content:
            # Only its keys are checked, so that a laptop needs none of the source's secrets.
            reader.settings(Extract, yaml, content.pop("extract"), ("extract",), fill=False)
        draft.settings = reader.settings(TableSettings, yaml, content)
    reader.problems += _missing_files(draft, suffixes)
    if (settings := draft.settings) and settings.merge and not draft.in_lake:
        at = ("latest" if settings.latest else "history", "of")
        draft.reads[settings.merge.of] = draft.yaml.problem(at, "")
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
    elif kind := next((key for key in ("latest", "history") if draft.yaml.content.get(key)), None):
        if sources:
            faults.append(
                f"`{kind}` in {draft.file('.yaml')} gives its rows. Remove that, or this."
            )
    elif not draft.in_lake and len(sources) != 1:
        faults.append(f"{draft.name} needs exactly one of {draft.file('.sql')} and .py.")
    if draft.columns_from == SCHEMA_SUFFIX and SCHEMA_SUFFIX not in suffixes:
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
    # A query may read its own earlier days, which is checked once its filters are known.
    is_query = not isinstance(draft.source, PythonSource) and not (
        draft.settings and draft.settings.merge
    )
    return [
        name for name in draft.reads if name in drafts and not (is_query and name == draft.name)
    ]


def _layer_number(name: str) -> int:
    return LAYERS.index(name.partition(".")[0])
