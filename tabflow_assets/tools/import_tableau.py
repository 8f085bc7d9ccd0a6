"""Writes a file for everything that has a refresh task on the site, and for its workbooks."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from tabflow_assets.assets.datasource.incremental import note_kind
from tabflow_assets.assets.datasource.lineage import (
    ExtractFields,
    SiteLineage,
    WorkbookUse,
    unlisted_notice,
    unlisted_tables,
)
from tabflow_assets.assets.datasource.tableau import errors
from tabflow_assets.assets.datasource.tableau.catalog import Content, ExtractTask, matches
from tabflow_assets.assets.datasource.tableau.client import TableauClient
from tabflow_assets.assets.datasource.verification import advice_on
from tabflow_assets.core.errors import TransientError, UsageError
from tabflow_assets.core.partitions import PARTITION_TYPES
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import digest_of
from tabflow_assets.core.schema import NUMBER_TYPES, ColumnType
from tabflow_assets.core.stored import write_atomically
from tabflow_assets.core.table import Table
from tabflow_assets.core.tableau import ContentKind, Datasource, DatasourceSettings, Verify
from tabflow_assets.engine.session import Session

_LONGEST_STEM = 60
_MOST_SUMS = 8
_ORDERED_TYPES = (*PARTITION_TYPES, ColumnType.INT64, ColumnType.NUMERIC, ColumnType.FLOAT64)
_HINTS = {
    "reads": "# reads: [mart.NAME]    # refresh when these tables publish\n",
    "fresh_within": "# fresh_within: 2h      # refresh by the clock\n",
}
_FULL_EVERY = {"Daily": "1d", "Weekly": "7d", "Monthly": "30d"}
_UNEDITED = "# `tabflow import tableau` keeps this file up to date until you edit it. {}\n"


@dataclass
class ImportedDatasources:
    """Files are given by their paths in the project."""

    written: dict[str, Content] = field(default_factory=dict)
    completed: dict[str, list[str]] = field(default_factory=dict)
    """The keys that were added to files which lacked them."""
    already_defined: int = 0
    scheduled: int = 0
    """How many of the written ones Tableau also refreshes on a schedule of its own."""
    without_reads: int = 0
    """How many of the written ones read no table of the project, as far as Tableau tells."""
    workbooks: dict[str, str] = field(default_factory=dict)
    """What became of each workbook's file that changed, such as "updated"."""
    warnings: list[str] = field(default_factory=list)


def import_datasources(session: Session, cadence: Mapping[str, str]) -> ImportedDatasources:
    """`cadence` holds keys to put in every new file. Nothing that a person wrote is changed."""
    project = session.project
    if project.environment.tableau is None:
        raise UsageError(
            f'The environment "{project.env_name}" has no `tableau` section in tabflow.yaml. '
            "Add one, or choose another environment with --env."
        )
    client = TableauClient(project, project.environment.tableau, session.state)
    try:
        importer = _Importer(session, client)
    except errors.TableauError as error:
        raise TransientError(f"Nothing was imported: {error}.") from None
    return importer.write(cadence)


class _Importer:
    """Making one reads the site, so that nothing is written if that fails."""

    def __init__(self, session: Session, client: TableauClient) -> None:
        self._project, self._client, catalog = session.project, client, client.catalog
        self._state, self._result = session.state, ImportedDatasources()
        kinds: list[ContentKind] = ["datasource", *(task.kind for task in catalog.tasks)]
        kinds += [each.settings.kind for each in self._project.datasources.values()]
        published = [each for kind in dict.fromkeys(kinds) for each in catalog.content(kind)]
        self._defined: dict[str, list[Datasource]] = {}
        for datasource in self._project.datasources.values():
            settings = datasource.settings
            if len(found := matches(settings, catalog.content(settings.kind))) == 1:
                self._defined.setdefault(found[0].id, []).append(datasource)
        self._contents = sorted(
            (
                c
                for c in published
                if c.id in self._defined or (c.has_extract and catalog.tasks_of(c))
            ),
            key=lambda c: (c.kind, c.name, c.project_path, c.id),
        )
        self._read: dict[str, set[str]] = {}
        self._fields: dict[str, ExtractFields] = {}
        self._uses: list[WorkbookUse] | None = None
        self._can_verify: bool | None = None
        # By a content's id, the datasources that refresh it and the tables that they read.
        self._refreshed: dict[str, dict[str, Sequence[str]]] = {}
        self._ask_for_lineage()

    def write(self, cadence: Mapping[str, str]) -> ImportedDatasources:
        for content in self._contents:
            for datasource in self._defined.get(content.id, ()):
                self._complete(datasource, content)
            if content.id in self._defined:
                self._result.already_defined += 1
            else:
                self._create_datasource(content, cadence)
        if self._uses is not None:
            self._write_workbooks(self._uses)
        if expiry := self._client.connection.session.expiry_notice():
            self._result.warnings.append(f"Tableau: {expiry}.")
        return self._result

    def _ask_for_lineage(self) -> None:
        metadata, warnings = self._client.metadata, self._result.warnings
        lineage = SiteLineage(self._project, metadata)
        try:
            if self._project.tables:
                self._read = lineage.tables_read(self._contents)
                self._fields = lineage.fields([c for c in self._contents if self._read[c.id]])
            if uses := list(lineage.workbooks()):
                self._client.catalog.content("workbook")
            self._uses = uses
        except errors.TableauError as error:
            lacking = "workbooks" if self._fields else "`reads`, `verify` and workbooks"
            warnings.append(
                f"The Metadata API is off or failing, so {lacking} may be lacking: {error}."
            )
        if metadata.cautions:
            said = " ".join(metadata.cautions)
            warnings.append(f"The Metadata API told only a part, so check `reads`. It said: {said}")

    def _create_datasource(self, content: Content, cadence: Mapping[str, str]) -> None:
        catalog = self._client.catalog
        keys: dict[str, object] = {"name": content.name}
        if content.project_path:
            keys["project"] = list(content.project_path)
        if content.kind != "datasource":
            keys["kind"] = content.kind
        if len(matches(DatasourceSettings.model_validate(keys), catalog.content(content.kind))) > 1:
            keys["id"] = content.id
        tasks, (lineage, draft) = catalog.tasks_of(content), self._lineage_keys(content)
        keys |= {**_kind_keys(tasks), **lineage, **cadence}
        hints = "".join(hint for key, hint in _HINTS.items() if key not in keys)
        file = _create(self._project.folder, "datasources", content, _yaml(keys) + draft + hints)
        self._refreshed[content.id] = {
            f"tableau.{Path(file).stem}": [*self._read.get(content.id, ())]
        }
        self._result.written[file] = content
        self._result.scheduled += any(task.schedule for task in tasks)
        self._result.without_reads += not lineage

    def _complete(self, datasource: Datasource, content: Content) -> None:
        """Adds to the end of its file what that leaves unsaid."""
        settings, keys, draft = datasource.settings, dict[str, object](), ""
        if note_kind(self._client, datasource, content, None) and settings.says_incremental is None:
            keys["incremental"] = True
        if "reads" not in settings.model_fields_set:
            lineage, draft = self._lineage_keys(content)
            keys |= lineage
        reads, read = list(datasource.reads), self._read.get(content.id, set())
        if keys and _append(self._project.folder, datasource.file, keys, draft):
            self._result.completed[datasource.file] = list(keys)
            reads = reads or ([*read] if "reads" in keys else [])
        if unlisted := unlisted_tables(datasource, read.difference(reads)):
            notice = unlisted_notice(datasource, unlisted)
            self._result.warnings.append(f"{datasource.title}: {notice}.")
        self._refreshed.setdefault(content.id, {})[datasource.name] = reads

    def _lineage_keys(self, content: Content) -> tuple[dict[str, object], str]:
        """`reads` and `verify`, and as a comment a `verify` that may not hold."""
        reads = sorted(self._read.get(content.id, ()))
        fields = self._fields.get(content.id, ExtractFields())
        drafts = {name: _verify(self._project.tables[name], fields) for name in reads}
        first = max(
            reads,
            key=lambda name: len(drafts[name].get("sums", ())) + len(drafts[name]),
            default="",
        )
        keys: dict[str, object] = {"reads": sorted(reads, key=first.__ne__)} if reads else {}
        if not (verify := drafts.get(first)):
            return keys, ""
        if fields.is_copy and self._site_verifies(content, Verify.model_validate(verify)):
            return {**keys, "verify": verify}, ""
        doubt = (
            "Once Tableau can be queried"
            if fields.is_copy
            else "If no join or filter changes its rows"
        )
        lines = f"{doubt}:\n{_yaml({'verify': verify})}".splitlines()
        return keys, "".join(f"# {line}\n" for line in lines)

    def _site_verifies(self, sample: Content, verify: Verify) -> bool:
        """Tried once, since the site allows few such queries."""
        if self._can_verify is None:
            self._can_verify = True
            try:
                self._verifying_client().extracts.measure(sample, verify)
            except errors.Terminal as error:
                self._can_verify = False
                self._result.warnings.append(
                    f"`verify` is written as a comment, since {sample} cannot be queried: {error}. "
                    f"{advice_on(error)}."
                )
            except errors.Transient:
                pass
        return self._can_verify

    def _verifying_client(self) -> TableauClient:
        """A connected app asks for the scope to query extracts only when it needs it."""
        return TableauClient(self._project, self._client.settings, self._state, verifies=True)

    def _write_workbooks(self, uses: Sequence[WorkbookUse]) -> None:
        project, outcomes = self._project, self._result.workbooks
        contents = {c.id: c for c in self._client.catalog.content("workbook")} if uses else {}
        files = _workbook_files(project, list(contents.values()))
        for use in sorted(uses, key=lambda use: use.id):
            content = contents.get(use.id)
            if not (content and (text := self._workbook_text(content, use))):
                continue
            if (file := files.pop(use.id, None)) is None:
                outcomes[_create(project.folder, "workbooks", content, text)] = "written"
            elif (present := _unedited_text(project.folder / file)) and present != text:
                _write(project.folder, file, text)
                outcomes[file] = "updated"
        # What an incomplete reply leaves out may still be there.
        for file in () if self._client.metadata.cautions else files.values():
            if _unedited_text(project.folder / file):
                (project.folder / file).unlink()
                outcomes[file] = "removed"

    def _workbook_text(self, content: Content, use: WorkbookUse) -> str | None:
        """None if it shows nothing of the project."""
        ids = (use.id, *use.datasource_ids)
        shown = {n: reads for id_ in ids for n, reads in self._refreshed.get(id_, {}).items()}
        keys = {
            "name": content.name,
            "project": list(content.project_path),
            "id": content.id,
            "owner": use.owner,
            "url": content.url if (content.url or "").startswith(("http://", "https://")) else None,
            "datasources": sorted(shown),
            "reads": sorted(use.tables.difference(*shown.values())),
            "columns": {table: sorted(use.columns[table]) for table in sorted(use.columns)},
        }
        if not (shown or use.tables):
            return None
        text = _yaml({key: value for key, value in keys.items() if value})
        return _UNEDITED.format(digest_of([text])[:8]) + text


def _kind_keys(tasks: Sequence[ExtractTask]) -> dict[str, object]:
    """A full task beside an incremental one shows that the source holds all of its history."""
    if not any(task.incremental for task in tasks):
        return {}
    full = [_FULL_EVERY.get(task.frequency or "", "7d") for task in tasks if not task.incremental]
    return {"incremental": True, **({"full_every": full[0]} if full else {})}


def _verify(table: Table, fields: ExtractFields) -> dict[str, Any]:
    """Empty if no field is known to be one of the table's columns."""
    captions = {
        column.name: caption
        for column in table.schema
        if (caption := fields.captions.get((table.name, column.name.lower())))
        and not (column.repeated or table.is_personal(column.name))
    }
    # Other types may be sorted or spelt in Tableau's own way.
    ordered = [name for name in captions if table.column(name).type in _ORDERED_TYPES]
    key = min(
        ordered,
        key=lambda name: (name != table.day_column, _ORDERED_TYPES.index(table.column(name).type)),
        default=None,
    )
    if key is None:
        return {}
    summed = [
        n
        for n, c in captions.items()
        if c in fields.measures and table.column(n).type in NUMBER_TYPES
    ]
    sums = {captions[name]: name for name in summed[:_MOST_SUMS]}
    return {"field": captions[key], "column": key, **({"sums": sums} if sums else {})}


def _workbook_files(project: Project, published: Sequence[Content]) -> dict[str, str]:
    """By the id of what each names. One that a person wrote may give only a name."""
    files = {}
    for workbook in project.workbooks.values():
        own = workbook.settings
        found = matches(DatasourceSettings(name=own.name, project=own.project), published)
        if content_id := own.id or (found[0].id if len(found) == 1 else None):
            files[content_id] = workbook.file
    return files


def _unedited_text(file: Path) -> str | None:
    text = file.read_text("utf-8", "replace")
    body = text.partition("\n")[2]
    return text if text == _UNEDITED.format(digest_of([body])[:8]) + body else None


def _append(folder: Path, file: str, keys: Mapping[str, object], comment: str) -> bool:
    """False if the file is laid out so that no line can be added to it."""
    try:
        text = (folder / file).read_bytes().decode()
        kept = text.replace(_HINTS["reads"], "") if "reads" in keys else text
        added = "\n" * (not kept.endswith("\n")) + _yaml(keys) + comment
        longer = kept + (added.replace("\n", "\r\n") if "\r\n" in text else added)
        before, after = yaml.safe_load(text), yaml.safe_load(longer)
    except (yaml.YAMLError, ValueError):
        return False
    if list(after) != [*before, *keys] or any(after[key] != before[key] for key in before):
        return False
    _write(folder, file, longer)
    return True


def _yaml(keys: Mapping[str, object]) -> str:
    return yaml.dump(dict(keys), Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=100)


class _Dumper(yaml.SafeDumper):
    def represent_data(self, data: object) -> yaml.Node:
        if isinstance(data, list):
            return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)
        if isinstance(data, str) and not all(map(str.isidentifier, data.split("."))):
            # Quoted, and with what looks like a variable escaped, a name reads back as it is.
            text = re.sub(r"\$(?=\{[A-Za-z_][A-Za-z0-9_]*\})", "$$", data)
            return self.represent_scalar("tag:yaml.org,2002:str", text, style='"')
        return super().represent_data(data)


def _stem(content: Content) -> str:
    plain = unicodedata.normalize("NFKD", content.name).encode("ascii", "ignore").decode()
    stem = "_".join(re.findall(r"[a-z0-9]+", plain.lower()))[:_LONGEST_STEM]
    if stem[:1].isalpha():
        return stem
    return f"{content.kind}_{stem or re.sub(r'[^a-z0-9]', '', content.id.lower())[:8]}"


def _create(folder: Path, subfolder: str, content: Content, text: str) -> str:
    stem, taken = _stem(content), {path.stem.lower() for path in folder.glob(f"{subfolder}/*")}
    stems = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
    file = f"{subfolder}/{next(free for free in stems if free not in taken)}.yaml"
    _write(folder, file, text)
    return file


def _write(folder: Path, file: str, text: str) -> None:
    try:
        write_atomically(folder / file, text)
    except OSError as error:
        raise TransientError(f"{file} cannot be written: {error.strerror}.") from None
