"""The requests for one page after another, and the proof that the last one was the last."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

from tabflow_assets.assets.extraction.sources.http_client import Call, origin
from tabflow_assets.assets.extraction.sources.json_lines import to_json
from tabflow_assets.assets.extraction.sources.replies import count_beyond, sign_of_more, value_at
from tabflow_assets.assets.extraction.sources.source import is_secret_name
from tabflow_assets.core.errors import DataError, TransientError
from tabflow_assets.core.extract import Paging


@dataclass(frozen=True, repr=False)
class PageRequest:
    url: str
    params: dict[str, Any] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    body: dict[str, Any] | None = None

    def call(self) -> Call:
        pairs = [
            (name, item if isinstance(item, str) else to_json(item).strip('"'))
            for name, value in self.params.items()
            for item in (value if isinstance(value, list) else [value])
            if item is not None
        ]
        parts = urlsplit(self.url)
        kept = [p for p in parts.query.split("&") if p and p.partition("=")[0] not in self.params]
        url = parts._replace(query="&".join(filter(None, [*kept, urlencode(pairs)]))).geturl()
        if self.body is None:
            return Call(url, self.headers)
        headers = {"Content-Type": "application/json", **self.headers}
        return Call(url, headers, to_json(self.body).encode())

    def with_parameter(self, name: str, value: object) -> "PageRequest":
        """It goes in the body, if there is one and `params` does not list it."""
        if self.body is None or name in self.params:
            return replace(self, params={**self.params, name: value})
        body = parent = copy.deepcopy(self.body)
        *outer, last = name.split(".")
        for key in outer:
            if not isinstance(parent.get(key), dict):
                parent[key] = {}
            parent = parent[key]
        parent[last] = value
        return replace(self, body=body)


@dataclass(frozen=True, repr=False)
class Page:
    reply: Any
    url: str
    link: str | None
    """From the Link header."""


class Pager:
    """Walks the pages of one day."""

    def __init__(self, paging: Paging | None, request: PageRequest, records: str) -> None:
        self._paging = paging or Paging(by="link")
        self._records_path = records
        self._base = request
        self._pages = self._records = 0
        self._total: int | None = None

    def first(self) -> PageRequest:
        return self._numbered() if self._paging.by in ("page", "offset") else self._base

    def after(self, page: Page, records: int) -> PageRequest | None:
        """The next request, or None once the pages are known to be complete."""
        self._pages += 1
        self._records += records
        self._note_total(page)
        more = self._says_more(page)
        following = None if more is False else self._following(page, records)
        if following is None and more:
            raise DataError(
                f'"{self._paging.more}" says that more pages follow, but the reply leads to none. '
                "Check `paging`."
            )
        if following is None and self._total not in (None, self._records):
            raise TransientError(
                f"the pages held {self._records} records, but the API counted {self._total}. "
                "If they were changing meanwhile, run again; otherwise check `paging`."
            )
        if following is None and more is None and self._total is None:
            self._refuse_early_end(page, records)
        return following

    def _refuse_early_end(self, page: Page, records: int) -> None:
        if self._paging.by == "none":
            return
        # Some APIs name a next page for ever, and end with an empty one.
        pointers = bool(records) or self._paging.by not in ("page", "offset")
        sign = sign_of_more(page.reply, self._records_path, pointers)
        if self._pages == 1:
            sign = sign or count_beyond(page.reply, records)
        if sign or (pointers and page.link):
            where = f'"{sign}"' if sign else "its Link header"
            raise DataError(
                f"this was the last page that `paging` leads to, but {where} says that more "
                "follow. Set `paging` to follow it, like {by: link, next: paging.next} or "
                "{by: cursor, next: nextPageToken, param: pageToken}. If the reply is whole, set "
                "paging: {by: none}."
            )

    def _following(self, page: Page, records: int) -> PageRequest | None:
        paging = self._paging
        if paging.by == "none":
            return None
        if paging.by in ("page", "offset"):
            # A short page proves nothing: servers cap the size that was asked for.
            done = not records or (self._total is not None and self._records >= self._total)
            return None if done else self._numbered()
        pointer = value_at(page.reply, paging.next) if paging.next else page.link
        if not pointer:
            return None
        if not isinstance(pointer, str):
            raise DataError(f'"{paging.next}" is not a {paging.by}. Check paging.next.')
        if paging.by == "cursor":
            return self._base.with_parameter(str(paging.param), pointer)
        return self._linked(urljoin(page.url, pointer))

    def _numbered(self) -> PageRequest:
        by_page, first = self._paging.by == "page", self._paging.first
        start = int(by_page) if first is None else first
        number = start + (self._pages if by_page else self._records)
        return self._base.with_parameter(str(self._paging.param), number)

    def _linked(self, url: str) -> PageRequest:
        if origin(url) != origin(self._base.url):
            raise DataError(
                f"the link to the next page leads to {origin(url)}, not {origin(self._base.url)}, "
                "so it was not followed. If the API has moved, change its url."
            )
        # Links carry the query, but often leave out its key.
        linked = dict(parse_qsl(urlsplit(url).query))
        given = dict(parse_qsl(urlsplit(self._base.url).query)) | self._base.params
        keys = {k: v for k, v in given.items() if is_secret_name(k) and k not in linked}
        return replace(self._base, url=url, params=keys)

    def _says_more(self, page: Page) -> bool | None:
        if self._paging.more is None:
            return None
        more = value_at(page.reply, self._paging.more)
        if not isinstance(more, bool):
            raise DataError(
                f'the reply has no true or false at "{self._paging.more}". Check paging.more.'
            )
        return more

    def _note_total(self, page: Page) -> None:
        if self._paging.total is None:
            return
        total = value_at(page.reply, self._paging.total)
        if isinstance(total, str) and total.isdecimal():
            self._total = int(total)
        elif self._total is None and self._records:
            raise DataError(
                f'the reply has no count at "{self._paging.total}". Check paging.total.'
            )
