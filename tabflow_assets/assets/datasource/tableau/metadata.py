"""Queries of the Metadata API, which may be off, and which cuts large replies short."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from tabflow_assets.assets.datasource.tableau import errors
from tabflow_assets.assets.datasource.tableau.catalog import Content
from tabflow_assets.assets.datasource.tableau.connection import TableauConnection
from tabflow_assets.core.tableau import ContentKind

Node = Mapping[str, Any]

_TIMES = "extractLastUpdateTime extractLastRefreshTime extractLastIncrementalUpdateTime"
_TIME_QUERIES: dict[ContentKind, str] = {
    "datasource": f"""query extractTimes($luids: [String]) {{
        publishedDatasources(filter: {{luidWithin: $luids}}) {{ luid {_TIMES} }} }}""",
    "workbook": f"""query extractTimes($luids: [String]) {{
        workbooks(filter: {{luidWithin: $luids}}) {{
            luid embeddedDatasources {{ {_TIMES} }} }} }}""",
}
_IDS_IN_A_QUERY = 500
_FIRST_PAGE_SIZE = 100
_TOO_LARGE = {"NODE_LIMIT_EXCEEDED", "TIME_LIMIT_EXCEEDED"}


class ExtractTimes(NamedTuple):
    """By Tableau's clock. A workbook is as old as its oldest extract."""

    updated: datetime | None = None
    full: datetime | None = None
    incremental: datetime | None = None


def listed(node: Node, key: str) -> list[Node]:
    """A list in a reply, less the nulls that stand for what the user may not see."""
    return [each for each in node.get(key) or () if each]


class MetadataApi:
    def __init__(self, connection: TableauConnection) -> None:
        self._connection = connection
        self.is_on = True
        """Until Tableau says otherwise: it can be off on Tableau Server."""
        self.cautions: dict[str, None] = {}
        """What Tableau said of the replies that were incomplete."""

    def extract_times(self, contents: Sequence[Content]) -> dict[str, ExtractTimes]:
        """By id, as far as the API tells. `updatedAt` says nothing about the data."""
        times: dict[str, ExtractTimes] = {}
        for kind, query in _TIME_QUERIES.items():
            ids = [content.id for content in contents if content.kind == kind]
            for start in range(0, len(ids) if self.is_on else 0, _IDS_IN_A_QUERY):
                try:
                    answer = self._ask(query, {"luids": ids[start : start + _IDS_IN_A_QUERY]})
                except errors.TableauError:
                    break
                data = answer.get("data") or {}
                times |= {row["luid"]: _times(row) for key in data for row in listed(data, key)}
        return times

    def nodes(self, query: str, **variables: object) -> Iterator[tuple[Node, bool]]:
        """Each node of a query of one connection, and whether its page was complete.

        The query takes `$first` and `$after`. A page that is too large is asked for in halves.
        """
        size, after = _FIRST_PAGE_SIZE, None
        while True:
            answer = self._ask(query, {**variables, "first": size, "after": after})
            faults = listed(answer, "errors")
            if size > 1 and _is_too_large(answer):
                size //= 2
                continue
            self.cautions |= dict.fromkeys(map(self._text, faults))
            page = next(iter((answer.get("data") or {}).values()), None)
            if page is None:
                raise errors.Terminal(f"the Metadata API gave no data: {' '.join(self.cautions)}")
            yield from ((node, not faults) for node in listed(page, "nodes"))
            paging = page.get("pageInfo") or {}
            if not paging.get("hasNextPage") or paging.get("endCursor") in (None, after):
                return
            after = paging["endCursor"]

    def _ask(self, query: str, variables: Mapping[str, object]) -> Node:
        try:
            answer: Node = self._connection.ask(
                "use the Metadata API",
                lambda server: dict(server.metadata.query(query, variables)),
                most_tries=3,
            )
        except errors.Terminal:
            self.is_on = False
            raise
        if not (answer.get("data") or _is_too_large(answer)):
            self.is_on = False
            said = " ".join(map(self._text, listed(answer, "errors")))
            raise errors.Terminal(f"the Metadata API gave no data. {said}".strip())
        return answer

    def _text(self, fault: Node) -> str:
        hide = self._connection.session.credentials.hide
        return errors.one_line(hide(str(fault.get("message"))))


def _is_too_large(answer: Node) -> bool:
    codes = ((fault.get("extensions") or {}).get("code") for fault in listed(answer, "errors"))
    return not _TOO_LARGE.isdisjoint(codes)


def _times(row: Node) -> ExtractTimes:
    extracts = listed(row, "embeddedDatasources") or [row]
    updated, full, incremental = (
        [_instant(extract[key]) for extract in extracts if extract.get(key)]
        for key in _TIMES.split()
    )
    return ExtractTimes(
        min(updated, default=None), min(full, default=None), max(incremental, default=None)
    )


def _instant(text: str) -> datetime:
    at = datetime.fromisoformat(text)
    return at.replace(tzinfo=at.tzinfo or UTC)
