"""Tells rows of totals from rows of data, by their labels, their empty cells and their sums."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, IntEnum
from functools import cache, lru_cache
from itertools import product, takewhile
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tabflow_assets.ingest.faults import Fault, quoted
from tabflow_assets.ingest.formats.header import Header, is_value
from tabflow_assets.ingest.formats.source import Reading
from tabflow_assets.ingest.names import folded
from tabflow_assets.ingest.rows import Cells
from tabflow_assets.ingest.values.arrays import Array, flags, pc, strings
from tabflow_assets.ingest.values.numbers import readings

_WORDS = (
    "total(?:s|e|es|i|t)?|tota[au][lx]|gesamt(?:summe|ergebnis)?|insgesamt|summ[ae]|suma|razem|"
    "łącznie|celkem|toplam|итого|всего|[合総总總小集][ \u3000]?[計计]|総合計|[합총소]계"
)
_PREFIX = "(?:grand |sub[- ]?|sous-|zwischen)"
_HINTS = "all|overall|sum|summary|全体|すべて|計"
_ENDINGS = " (?:Ergebnis|Average|Count)"
"""What else a spreadsheet puts after a group's name."""
_SAYS_OF_WHAT = re.compile(r"(?i) (of|for|all|across|de|du|des|für|aller) ")
_MEAN = re.compile(r"(?i)(average|avg|mean|durchschnitt|mittelwert|moyenne|promedio|平均値?)[.:]?$")
_SUMMARY = re.compile(rf"{_MEAN.pattern}|(median|min(imum)?|max(imum)?|count):?$|\D{{2,20}}: ")
"""A statistic's name, or a label in any language with what it is of."""
_KEY_NAME = re.compile(r"(?i:(^|[\W_])(id|no|rank|code|year|month)$)|[a-z]I[dD]$")
_RATIO_NAME = re.compile(r"(?i)(^|[\W_])(ctr|cv?r|cp[acmv]|rate|ratio|avg|average|per)(\b|_)|[%率]")
_NEARBY = 30
_BLANKS = ("", " ", "-", "--", " --", "—", "NULL", "null", "\\N")
_STARTS = np.zeros((256, 256), bool)
"""Whether a label can start with two bytes, each with the bit of lower case set."""
_STARTS[[*b" -*#={", *range(128, 256)]] = True
for _pair in re.findall(r"(?<![a-z])[a-z]{2}", f"{_WORDS}|{_PREFIX}"):
    _STARTS[ord(_pair[0]), ord(_pair[1])] = True


class _Sum(IntEnum):
    """How well a row's figures agree with those of a run of rows next to it."""

    NONE = 0
    EXCEEDS = 1
    REPEATS = 2
    """The run is one row, or has no figures, or goes on in another block."""
    ADDS_UP = 3
    BEYOND_CHANCE = 4


class _Kind(Enum):
    PLAIN = "Subtotal, Grand total"
    QUALIFIED = "Total: Account, Total (2 rows), Total_Rows"
    BARE = "Total"
    LEADING = "Total for March, but also: total gym price"
    HINT = "All campaigns, Colgate Total"
    GROUP = "East Total, in a column that has East"


_LIKE_NAMES = (_Kind.QUALIFIED, _Kind.LEADING)


class _Label(NamedTuple):
    position: int
    word: str
    kind: _Kind


@lru_cache(maxsize=4096)
def _figure(text: str, mark: str = "") -> float | None:
    """A number, with any currency. Without a mark, 1.234 and 1,234 are both whole."""
    found = readings(text.strip(" $€£¥￥円"))
    return float(found.get(mark) or max(found.values(), key=abs)) if found else None


def _column_sum(texts: Array, mark: str) -> float:
    is_plain = pc.match_substring_regex(texts, r"^-?\d+(\.\d\d?)?$")
    others = (_figure(text, mark) or 0 for text in texts.filter(pc.invert(is_plain)).to_pylist())
    return sum(others, pc.sum(texts.filter(is_plain).cast(pa.float64())).as_py() or 0.0)


def _kind_of(cell: str, words: str) -> _Kind | None:
    text = folded(cell[:200])
    found = re.match(rf"[\W_]*({_PREFIX})?(?:{words})(?: g[eé](?:n[eé])?ral)?(?![^\W_])(.*)", text)
    if not found:
        return (
            _Kind.HINT
            if re.search(rf"^({_HINTS})\b|({words}|{_ENDINGS.lower()}|計)\W*$", text)
            else None
        )
    is_qualified = re.match(r" ?[:(]| [-–] ", found[2]) or (
        found[2][:1] == "_" and cell[0].isupper()
    )
    if re.search(r"\w", found[2]) and not is_qualified:
        return _Kind.LEADING
    return _Kind.PLAIN if found[1] else _Kind.QUALIFIED if is_qualified else _Kind.BARE


def _likely_labels(texts: Array) -> Array:
    """The first and last cells, and those that start like a label. A regex would be too slow."""
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int32)[texts.offset :][: len(texts)]
    content = b"".join([data or b"", b"\0\0"])
    pairs = np.ndarray(len(content) - 1, ">u2", content, strides=1)
    likely = _STARTS.ravel()[pairs[starts] | 0x2020]
    likely[:_NEARBY] = likely[-_NEARBY:] = True
    return texts.filter(flags(likely.tobytes()))


@dataclass
class Totals:
    """Judges one file's blocks in order. A row is left out only if `load.totals_row` is set."""

    header: Header
    reading: Reading
    again: Callable[[], Iterable[Cells]]
    is_first: bool = True
    has_found: bool = False

    def sort_out(
        self, cells: Cells, end: int, *, is_last: bool
    ) -> tuple[set[int], dict[int, Fault]]:
        """The rows to leave out, and those to refuse. From `end` on, rows have one cell."""
        setting, file = self.reading.load.totals_row, self.reading.settings_file
        if setting in ("", False):
            return set(), {}
        search = _Search(self, cells, end, is_last)
        found, doubtful = search.find()
        self.is_first, self.has_found = False, self.has_found or bool(found)
        covered = found if setting is True else found & search.labels.keys() if setting else set()
        is_named = found <= search.labels.keys() and not self.reading.table.personal
        words = [search.labels[at].word for at in sorted(found)] if is_named else []
        label = next(filter(None, words), None)
        self.reading.left_out.label = self.reading.left_out.label or label
        value = quoted(label) if label and not setting else "true"
        unsure = Fault(
            "The row is labelled like a row of totals, but does not add up the rows above it.",
            f"If it is totals, remove it. If no row is, change load.totals_row in {file} to false.",
            rejectable=False,
        )
        sure = Fault(
            "This looks like a row of totals, which would be counted on top of the other rows.",
            f"In {file}, {'change' if setting else 'set'} load.totals_row to {value} to leave out "
            "all such rows, or to false if they are data.",
            rejectable=False,
        )
        faults = dict.fromkeys(doubtful, unsure if setting else sure)
        return covered, faults | dict.fromkeys(found - covered, sure)


class _Search:
    def __init__(self, file: Totals, cells: Cells, end: int, is_last: bool) -> None:
        self._file, self._cells, self._end, self._is_last = file, cells, end, is_last
        setting = file.reading.load.totals_row
        self._declared = folded(setting) if isinstance(setting, str) else None
        self.labels: dict[int, _Label] = {}
        self._edges = [end - 1] * (is_last and end > 0) + [0] * (file.is_first and end > 0)
        typed = (column.name for column in file.reading.table.schema if column.type != "STRING")
        self._typed = set(map(file.header.positions.get, typed))
        self._find_labels()
        self._sample = [at for at in range(min(end, _NEARBY)) if at not in self.labels][:10]
        self._marks: dict[int, str] = {}
        """The columns of figures that can be added, each with its decimal mark if that shows."""
        self._keys: list[int] = []

    def _find_labels(self) -> None:
        cells, own = self._cells, [re.escape(self._declared)] if self._declared else []
        words = "|".join([*own, _WORDS])
        rule = rf"(?i)^[-\pZ\s*#=\[【]*{_PREFIX}?(?:{words}|(?:{_HINTS})(?:\PL|$))"
        rule += rf"|(?:[ _](?:{words})|(?-i:{_ENDINGS})|計)\W*$"
        # A label among numbers or dates fails the day in any case.
        skipped = set() if self._file.reading.load.totals_row or self._edges else self._typed
        searched = [texts for at, texts in enumerate(cells.texts) if at not in skipped]
        likely = [strings([]), *(searched if own else map(_likely_labels, searched))]
        if not pc.match_substring_regex(pa.concat_arrays(likely), rule).true_count:
            return
        texts = pa.concat_arrays(cells.texts)
        names = cache(lambda at: {"Grand", *pc.unique(cells.texts[at]).to_pylist()} - {""})
        hits = pc.indices_nonzero(pc.match_substring_regex(texts, rule))
        for hit, text in zip(hits.to_pylist(), texts.take(hits).to_pylist(), strict=True):
            at, index = divmod(hit, cells.size)
            kind = _kind_of(text, words)
            # What starts with the declared label and cannot be a row is the report's own line.
            if own and index in cells.faults and re.match(own[0], folded(text[:200])):
                kind = _Kind.PLAIN
            if kind is _Kind.HINT and text.rpartition(" ")[0] in names(at):
                kind = _Kind.GROUP
            if kind and (index not in self.labels or self.labels[index].kind is _Kind.HINT):
                word = re.search(f"(?i){words}", text)
                whole = "" if kind is _Kind.GROUP else text.strip()
                self.labels[index] = _Label(at, word[0] if word else whole, kind)

    def _sort_columns(self) -> None:
        labelled = {label.position for label in self.labels.values() if label.kind is _Kind.GROUP}
        for at, name in enumerate(self._file.header.names):
            texts = [t for row in self._sample or self._edges if (t := self._text(at, row))]
            figures = [figure for text in texts if (figure := _figure(text)) is not None]
            is_counter = at == 0 and figures[:3] == [1, 2, 3] and len(self._cells.texts) > 1
            if not name or _RATIO_NAME.search(name) or any(t.endswith("%") for t in texts):
                continue
            if (
                _KEY_NAME.search(name)
                or is_counter
                or at in labelled
                or len(figures) * 2 < len(texts)
            ):
                self._keys.append(at)
            else:
                shown = (found for text in texts if len(found := readings(text)) == 1)
                self._marks[at] = next(iter(next(shown, [""])))

    def _text(self, at: int, index: int) -> str:
        text = self._cells.text(at, index).strip()
        return "" if text in _BLANKS else text

    def find(self) -> tuple[set[int], set[int]]:
        """The rows of totals, and the labelled rows of which it cannot be told."""
        # The middle of a large file is only searched for labels, until it has shown totals.
        if not (self._edges or self.labels or self._file.has_found):
            return set(), set()
        self._sort_columns()
        totals = {index for index in self.labels if self._is_plainly_totals(index)}
        if not self._marks:
            return totals, set()
        inner = [index for index in range(self._end) if index not in totals]
        # Totals that add up one unbroken run of all the other rows prove that those are data.
        is_one_run = not inner or inner[-1] - inner[0] < len(inner)
        some = sorted(totals)[:_NEARBY] if is_one_run else []
        if any(self._sum(at, totals) >= _Sum.ADDS_UP for at in some):
            return totals, set()
        for index in dict.fromkeys(inner[:-3:-1] * self._is_last + inner[:1] * self._file.is_first):
            if self._is_grand_total(index, totals):
                totals.add(index)
                if is_one_run and index in (inner[0], inner[-1]):
                    return totals, set()
        kinds = [{at for at, label in self.labels.items() if label.kind is k} for k in _Kind]
        for group in (*kinds, *self._blank_groups()):
            totals |= group if self._all_add_up(group, totals) else set()
        totals, doubtful = self._judge_each_label(totals)
        totals |= self._last_summaries(totals)
        for group in self._group_ends(totals):
            totals |= group if self._all_add_up(group, totals) else set()
        return totals, doubtful - totals

    def _is_plainly_totals(self, index: int) -> bool:
        """Whether a labelled row needs no sum, being unlike data in its shape or its label."""
        position, _, kind = self.labels[index]
        among = [text for row in self._sample if (text := self._text(position, row))]
        is_among_values = len(among) > 1 and all(map(is_value, among)) and kind is not _Kind.LEADING
        if index in self._cells.faults or position in self._typed or is_among_values:
            return kind is not _Kind.HINT
        is_outer = (self._file.is_first and all(at in self.labels for at in range(index))) or (
            self._is_last and all(at in self.labels for at in range(index, self._end))
        )
        if kind is _Kind.HINT or (kind is _Kind.LEADING and not is_outer):
            return False
        if kind in _LIKE_NAMES and self._is_small(index):
            return False
        full = [at for at in self._keys if all(self._text(at, row) for row in self._sample)]
        lacks = [not self._text(at, index) for at in full if at != position and self._sample]
        # An empty cell or two do not make totals of "total gym price".
        if kind is _Kind.LEADING and not _SAYS_OF_WHAT.search(self._text(position, index)):
            return len(lacks) > 1 and all(lacks)
        if not self._marks or 0 < len(lacks) <= 2 * sum(lacks):
            return any(lacks)
        if kind is _Kind.PLAIN:
            return is_outer or not self._has_own_key(index)
        return (is_outer and kind is _Kind.QUALIFIED) or (index >= self._end and kind is _Kind.BARE)

    def _has_own_key(self, index: int) -> bool:
        """Whether it names something, such as an id or a time, that no row nearby does."""
        near = {*self._sample, max(index - 1, 0), min(index + 1, self._end - 1)} - {index}
        label = {self.labels[index].position} if index in self.labels else set()
        fits = self._file.header.typed_cells(self._cells.row(index), self._file.reading)
        return fits is not None and bool(self._own_keys(index, near) - label)

    def _own_keys(self, index: int, others: set[int]) -> set[int]:
        rows = {at: {"", *(self._text(at, row) for row in others)} for at in self._keys}
        return {at for at, texts in rows.items() if self._text(at, index) not in texts}

    def _is_grand_total(self, index: int, totals: set[int]) -> bool:
        is_blank = any(not self._text(at, index) for at in self._keys)
        has_hint = index in self.labels or (is_blank and not self._has_own_key(index))
        found = self._sum(index, totals, has_hint=has_hint)
        if has_hint and found is _Sum.REPEATS and self._end - len(totals) == 2:
            # One small figure twice over is too common to ask about.
            figures = [abs(self._figure(at, index)) for at in self._marks]
            is_bare = index in self.labels and self.labels[index].kind is _Kind.BARE
            is_expected = is_bare or (is_blank and self._file.reading.load.totals_row is True)
            return max(figures) > (0 if is_expected else 9)
        return found >= (_Sum.ADDS_UP if has_hint else _Sum.BEYOND_CHANCE)

    def _blank_groups(self) -> Iterable[set[int]]:
        """For each column of names, the rows that leave it empty, unless they name more."""
        for at in self._keys:
            blank = pc.is_in(self._cells.texts[at][: self._end], value_set=strings(_BLANKS))
            if 0 < blank.true_count <= self._end // 2 + 1:
                rows = pc.indices_nonzero(blank).to_pylist()
                if not any(map(self._has_own_key, rows)):
                    yield set(rows)

    def _all_add_up(self, group: set[int], totals: set[int]) -> bool:
        """One row of a kind may add up by chance, so all must."""
        bounds, best = group | totals, _Sum.NONE
        for index in group - totals:
            if (found := self._sum(index, bounds)) < _Sum.REPEATS:
                return False
            best = max(best, found)
        # Each may total a single row, if the table also ends with one.
        last = self.labels.get(self._end - 1) if {self._end - 1} < group else None
        return best >= _Sum.ADDS_UP or (last is not None and last.kind is _Kind.BARE)

    def _judge_each_label(self, totals: set[int]) -> tuple[set[int], set[int]]:
        weak, doubtful = (_Kind.LEADING, _Kind.HINT, _Kind.GROUP), set()
        left = sorted(at for at in self.labels.keys() - totals if self.labels[at].kind not in weak)
        # A word that so many rows have, and not all as totals, is a value like any other.
        for index in left if len(left) <= _NEARBY else set(left) & set(self._edges):
            found, kind = self._sum(index, totals), self.labels[index].kind
            if found < _Sum.ADDS_UP and self._has_own_key(index):
                continue
            is_end = index in self._edges and (found > _Sum.NONE or not totals or index > 0)
            if found >= _Sum.ADDS_UP or (is_end and not self._is_small(index)):
                totals.add(index)
            elif found is _Sum.EXCEEDS or kind is _Kind.QUALIFIED:
                doubtful.add(index)
        return totals, doubtful

    def _is_small(self, index: int) -> bool:
        """Whether its figures are too low for totals. The bare word may stand for a mean."""
        kind = self.labels[index].kind
        is_name = kind in _LIKE_NAMES
        # Of several such totals, some are of small parts.
        if is_name and any(self.labels[at].kind is kind for at in self.labels if at != index):
            return False
        own = {at: self._figure(at, index) for at in self._marks if self._text(at, index)}
        if not (self._sample and own) or (is_name and len(own) < len(self._marks)):
            return False
        bar = max if is_name else min
        return all(own[at] < bar(self._figure(at, row) for row in self._sample) for at in own)

    def _last_summaries(self, totals: set[int]) -> set[int]:
        """Last rows such as "Average": those from the last totals on, or from a sum or mean on."""

        def label(index: int) -> _Label | None:
            cells = enumerate(self._cells.row(index))
            return next((_Label(at, "", _Kind.HINT) for at, c in cells if _SUMMARY.match(c)), None)

        last = range(self._end)[:-_NEARBY:-1] if self._is_last else ()
        tail = [*takewhile(lambda index: index in totals or label(index), last)][::-1]
        own = {at: found for at in tail if at not in totals and (found := label(at))}
        named = [at for at in tail if at in totals and (at in self.labels or label(at))]
        for index in own if len(tail) < len(last) else ():
            is_mean = _MEAN.match(self._text(own[index].position, index)) and self._is_mean(
                index, [row for row in range(tail[0]) if row not in totals]
            )
            is_sum = len(own) > 1 and not totals and self._sum(index, totals) >= _Sum.ADDS_UP
            if is_mean or is_sum or index > max(named, default=self._end):
                self.labels |= {at: found for at, found in own.items() if at >= index}
                return {at for at in own if at >= index}
        return set()

    def _is_mean(self, index: int, rows: list[int]) -> bool:
        figures = np.array(
            [[self._figure(at, row) for at in self._marks] for row in [index, *rows]]
        )
        return bool(
            figures.std(0).any() and np.allclose(figures[0], figures[1:].mean(0), 0.002, 0.005)
        )

    def _group_ends(self, totals: set[int]) -> Iterable[set[int]]:
        """Subtotals with any label: rows that cut the whole table into groups, and add each up."""
        columns = [*self._marks][:2] if self._file.is_first and self._is_last else []
        for at, step in product(columns, (1, -1)):
            rows = (index for index in range(self._end)[::step] if index not in totals)
            ends, run, whole, previous = set[int](), 0.0, 0.0, 0
            reach = size = _NEARBY * (30 if totals else 2)
            for number, index in enumerate(rows):
                if number > reach:
                    break
                figure = self._figure(at, index)
                # A subtotal has one name of its own, whereas an entry in a ledger has more.
                is_sum = figure and math.isclose(
                    figure, run or whole * (len(ends) > 1), rel_tol=1e-4
                )
                if is_sum and len(self._own_keys(index, {previous})) < 2:
                    ends.add(index)
                    run, whole, reach = 0.0, whole + run, number + size
                else:
                    run, previous = run + figure, index
            figures = {self._figure(column, end) for end in ends for column in self._marks}
            if len(ends) > 1 and index in ends and sum(map(_digits, figures)) > 4:
                yield ends

    def _figure(self, at: int, index: int) -> float:
        return _figure(self._text(at, index), self._marks[at]) or 0

    def _sum(self, index: int, totals: set[int], *, has_hint: bool = True) -> _Sum:
        """The best agreement with any run, upward or downward, that ends at totals or an end."""
        wanted = {at: figure for at in self._marks if (figure := self._figure(at, index))}
        if not wanted:
            has_figures = index and any(self._figure(at, index - 1) for at in self._marks)
            return _Sum.NONE if has_figures else _Sum.REPEATS
        best = _Sum.NONE
        for step in (-1, 1):
            runs: dict[int, list[tuple[float, list[float]]]] = defaultdict(list)
            for at, figure in wanted.items():
                for bound, addends in self._runs(at, index, step, totals, figure, has_hint):
                    runs[bound].append((figure, addends[:]))
            for bound, columns in runs.items():
                found = _agreement(columns, len(wanted))
                is_cut = bound < 0 and not self._file.is_first
                if is_cut or (bound == self._end and not self._is_last):
                    is_open = len(columns) * 2 > len(wanted) and index not in self._edges
                    found = max(found, _Sum.REPEATS) if is_open else found
                best = max(best, _Sum.NONE if found is _Sum.EXCEEDS and step > 0 else found)
            if best >= _Sum.ADDS_UP:
                break
        return best

    def _runs(
        self, at: int, index: int, step: int, totals: set[int], wanted: float, has_hint: bool
    ) -> Iterable[tuple[int, list[float]]]:
        """Where each run from the row ends, and its figures, while they can still add up."""
        addends, gross, is_mixed, mark = list[float](), 0.0, False, self._marks[at]
        bound = -1 if step < 0 else self._end
        for other in range(index + step, bound, step):
            if other in totals:
                yield other, addends
            elif figure := self._figure(at, other):
                addends.append(figure)
                gross, is_mixed = gross + abs(figure), is_mixed or figure * wanted < 0
            # A later refund may still bring the sum down.
            reach = _NEARBY * 100 if has_hint and is_mixed else _NEARBY if has_hint else 8
            if gross > abs(wanted) * 1.001 and abs(other - index) > reach:
                return
        behind = range(index, self._end) if step < 0 else range(index + 1)
        goes_on = (self._is_last, self._file.is_first) == (step < 0, step > 0)
        if goes_on and not totals and len(behind) < _NEARBY < len(addends):
            whole = sum(_column_sum(cells.texts[at], mark) for cells in self._file.again())
            addends += [whole - sum(self._figure(at, row) for row in behind) - sum(addends)]
        yield bound, addends


def _digits(figure: float) -> int:
    return len(f"{abs(figure):.12g}".replace(".", "").strip("0"))


def _agreement(columns: list[tuple[float, list[float]]], stated: int) -> _Sum:
    """Of some of a row's figures, each with the figures that it may be the sum of."""
    # Reports round each row, so a sum may be off, though by less than any of its terms.
    close = [
        (figure, run)
        for figure, run in columns
        if run and abs(figure - sum(run)) <= min(abs(figure) / 1000, min(map(abs, run)) / 2)
    ]
    terms = max((len(run) for _, run in close), default=0)
    # Columns in proportion to each other are one piece of evidence, as strong as its digits.
    digits = {
        round(run[0] / figure, 3): min(_digits(figure), 12 if math.isclose(figure, sum(run)) else 2)
        for figure, run in close
    }
    is_most = len(close) * 2 > stated
    is_varied = terms > 2 or (terms == 2 and len(digits) > 1)
    if is_varied and sum(digits.values()) >= (3 if is_most else 5):
        return _Sum.BEYOND_CHANCE
    if terms > 1 and is_most:
        return _Sum.ADDS_UP
    if len(close) == stated:
        return _Sum.REPEATS
    exceeded = sum(len(run) > 1 and figure >= sum(run) for figure, run in columns)
    return _Sum.EXCEEDS if exceeded == stated else _Sum.NONE
