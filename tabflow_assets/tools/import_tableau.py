"""Writes a datasource file for everything that has an extract refresh task on the site."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import yaml

from tabflow_assets.assets.datasource.tableau.catalog import Content, matches
from tabflow_assets.assets.datasource.tableau.client import TableauClient
from tabflow_assets.assets.datasource.tableau.errors import TableauError
from tabflow_assets.core.errors import TransientError, UsageError
from tabflow_assets.core.stored import write_atomically
from tabflow_assets.core.tableau import ContentKind, DatasourceSettings
from tabflow_assets.engine.session import Session

_LONGEST_STEM = 60
_HINTS = {
    "reads": "# reads: [mart.NAME]    # refresh when these tables publish\n",
    "fresh_within": "# fresh_within: 2h      # refresh by the clock\n",
}


@dataclass
class ImportedDatasources:
    written: dict[str, Content] = field(default_factory=dict)
    """By the file's path in the project."""
    already_defined: int = 0
    scheduled: int = 0
    """How many of the written ones Tableau also refreshes on a schedule of its own."""


def import_datasources(session: Session, cadence: Mapping[str, str]) -> ImportedDatasources:
    """`cadence` holds keys to put in every new file. No existing file is changed."""
    project = session.project
    if project.environment.tableau is None:
        raise UsageError(
            f'The environment "{project.env_name}" has no `tableau` section in tabflow.yaml. '
            "Add one, or choose another environment with --env."
        )
    catalog = TableauClient(project, project.environment.tableau, session.state).catalog
    try:
        published: dict[ContentKind, list[Content]] = {"datasource": catalog.content("datasource")}
        published |= {task.kind: catalog.content(task.kind) for task in catalog.tasks}
    except TableauError as error:
        raise TransientError(f"Nothing was imported: {error}.") from None

    defined = {
        found[0].id
        for settings in (datasource.settings for datasource in project.datasources.values())
        if len(found := matches(settings, published.get(settings.kind, []))) == 1
    }
    imported = ImportedDatasources()
    for peers in published.values():
        for content in sorted(peers, key=lambda c: (c.name, c.project_path, c.id)):
            tasks = catalog.tasks_of(content)
            if tasks and content.id in defined:
                imported.already_defined += 1
            elif tasks:
                file = _create(project.folder, _stem(content), _text(content, peers, cadence))
                imported.written[file] = content
                imported.scheduled += any(task.schedule for task in tasks)
    return imported


def _text(content: Content, peers: Sequence[Content], cadence: Mapping[str, str]) -> str:
    keys: dict[str, object] = {"name": content.name}
    if content.project_path:
        keys["project"] = list(content.project_path)
    if content.kind != "datasource":
        keys["kind"] = content.kind
    if len(matches(DatasourceSettings.model_validate(keys), peers)) > 1:
        keys["id"] = content.id
    text = yaml.dump({**keys, **cadence}, Dumper=_Dumper, allow_unicode=True, sort_keys=False)
    return text + "".join(hint for key, hint in _HINTS.items() if key not in cadence)


class _Dumper(yaml.SafeDumper):
    def represent_data(self, data: object) -> yaml.Node:
        if isinstance(data, list):
            return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)
        if isinstance(data, str) and not data.isidentifier():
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


def _create(folder: Path, stem: str, text: str) -> str:
    taken = {path.stem.lower() for path in folder.glob("datasources/*")}
    stems = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
    file = f"datasources/{next(free for free in stems if free not in taken)}.yaml"
    try:
        write_atomically(folder / file, text)
    except OSError as error:
        raise TransientError(f"{file} cannot be written: {error.strerror}.") from None
    return file
