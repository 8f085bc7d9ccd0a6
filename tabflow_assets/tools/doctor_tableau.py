"""Tries the Tableau sign-in and each permission that can be tried without changing anything."""

import uuid
from collections.abc import Iterator
from urllib.parse import urlsplit

from tabflow_assets.assets.datasource.outcomes import suspension_notice
from tabflow_assets.assets.datasource.tableau import errors
from tabflow_assets.assets.datasource.tableau.catalog import Content, Target
from tabflow_assets.assets.datasource.tableau.client import TableauClient
from tabflow_assets.assets.datasource.verification import advice_on
from tabflow_assets.core.errors import Finding
from tabflow_assets.core.tableau import Datasource
from tabflow_assets.engine.session import Session

_FIRST_API_WHERE_APPS_READ_JOBS = "3.27"


def diagnose_tableau(session: Session) -> Iterator[Finding]:
    project, settings = session.project, session.project.environment.tableau
    if settings is None:
        if project.datasources and project.environment.bigquery:
            yield Finding("Tableau", "warning", "Datasources are skipped. Add a `tableau` section.")
        elif project.datasources:
            yield Finding(
                "Tableau", "ok", "There is no `tableau` section: refreshes are simulated."
            )
        return
    client = TableauClient(project, settings, session.state)
    try:
        yield from _sign_in(client)
    except errors.TableauError as error:
        yield Finding("Tableau sign-in", "error", _sentence(str(error)))
        return
    yield _jobs(client)
    found: list[Content] = []
    for datasource in project.datasources.values():
        try:
            target = client.catalog.target(datasource)
        except errors.TableauError as error:
            yield Finding(datasource.name, "error", _sentence(str(error)))
            if isinstance(error, errors.Transient | errors.SiteUnusable):
                return
        else:
            found.append(target.content)
            yield from _datasource(client, datasource, target)
    if found:
        yield from _optional_services(client, found[0])


def _sign_in(client: TableauClient) -> Iterator[Finding]:
    settings, subject = client.settings, "Tableau sign-in"
    visible = len(client.catalog.content("datasource"))
    server = client.connection.session.server
    where = f"{settings.server} (API {server.version})"
    yield Finding(subject, "ok", f"Signed in to {where}. Datasources visible: {visible}.")
    address = urlsplit(settings.server)
    if address.scheme == "http" and address.hostname not in ("127.0.0.1", "localhost", "::1"):
        yield Finding(subject, "warning", "The secret travels unencrypted. Use https://.")
    if settings.connected_app and not server.check_at_least_version(
        _FIRST_API_WHERE_APPS_READ_JOBS
    ):
        advice = "On this version a connected app may be unable to read jobs. Prefer a token."
        yield Finding(subject, "warning", advice)


def _jobs(client: TableauClient) -> Finding:
    subject, nothing = "Tableau jobs", str(uuid.uuid4())
    try:
        # Only someone who may read jobs is told that this one does not exist.
        client.jobs.read(nothing)
    except errors.Forbidden as error:
        return Finding(
            subject,
            "warning",
            f"This user may not read every job: {error}. A refresh fails unless its job can be "
            "read, so try `tabflow refresh NAME`, and if need be sign in as a site administrator.",
        )
    except errors.TableauError as error:
        if isinstance(error, errors.Transient | errors.SiteUnusable):
            return Finding(subject, "error", _sentence(str(error)))
    try:
        client.jobs.find_active(nothing)
    except errors.Transient as error:
        return Finding(subject, "error", _sentence(str(error)))
    if client.jobs.can_list:
        return Finding(subject, "ok", "This user may read and list jobs, as an administrator.")
    return Finding(
        subject,
        "warning",
        "This user may not list jobs, so is no administrator. It can refresh only what it owns "
        "or was granted, and a start with no reply takes longer to settle.",
    )


def _datasource(client: TableauClient, datasource: Datasource, target: Target) -> Iterator[Finding]:
    name, content = datasource.name, target.content
    kind = "incremental" if target.incremental else "full"
    how = f"its {kind} task" if target.task else f"a direct {kind} refresh, as it has no such task"
    yield Finding(name, "ok", f"It is {content}, refreshed by {how}.")
    if target.caution:
        yield Finding(name, "warning", _sentence(target.caution))
    user_id = client.connection.session.server.user_id
    if not client.jobs.can_list and content.owner_id not in (None, user_id):
        advice = "Make this user its owner or an administrator, or grant it Extract Refresh."
        yield Finding(name, "warning", f"Someone else owns it, so a start may be refused. {advice}")
    for task in client.catalog.tasks_of(content):
        if task.suspended:
            yield Finding(name, "warning", _sentence(suspension_notice(task)))
        elif task.schedule:
            yield Finding(
                name,
                "warning",
                f"Tableau also refreshes it on its own schedule ({task.schedule}). Those jobs "
                "compete with ours, outside `max_concurrent`. Suspend the schedule, or delete the "
                "task: Tabflow needs neither.",
            )
    if verify := datasource.settings.verify:
        try:
            client.extracts.measure(content, verify.field)
        except errors.TableauError as error:
            yield Finding(name, "error", f"It cannot be verified: {error}. {advice_on(error)}.")


def _optional_services(client: TableauClient, sample: Content) -> Iterator[Finding]:
    client.extracts.update_times([sample])
    if not client.extracts.has_metadata_api:
        effect = "It is off, so refreshes that others make are not observed. Ours are unaffected."
        yield Finding("Tableau Metadata API", "warning", effect)
    if client.settings.quality_warnings and sample.kind == "datasource":
        try:
            client.quality_warnings.ours(sample)
        except errors.TableauError as error:
            advice = "They need Data Management, with Catalog on. Or remove `quality_warnings`."
            yield Finding("Tableau quality warnings", "warning", f"{error}. {advice}")


def _sentence(text: str) -> str:
    return f"{text}." if text.startswith("http") else f"{text[:1].upper()}{text[1:]}."
