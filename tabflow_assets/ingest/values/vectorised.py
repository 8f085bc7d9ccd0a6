"""The fast reading of a whole column, in Arrow and without the GIL.

It accepts only what `scalars.PARSERS` would read to the same values, and leaves everything else,
errors included, to them.
"""

import re
from collections.abc import Callable
from datetime import timedelta

import pyarrow as pa

from tabflow_assets.core.arrow import element_type
from tabflow_assets.core.schema import DAY_RANGE, MICROSECOND_RANGE, Column, ColumnType
from tabflow_assets.ingest.values import times
from tabflow_assets.ingest.values.arrays import Array, build_array, fixed_width, pc, strings
from tabflow_assets.ingest.values.numbers import EXACT_FLOATS, decimal_digits
from tabflow_assets.ingest.values.scalars import FALSE_WORDS, TRUE_WORDS
from tabflow_assets.ingest.values.spelling import Spelling

_HOUR_END = len("2026-01-31T23")
_MINUTE = 60_000_000
_READS_BOTH_WAYS = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"


class _NotPlain(Exception):
    """Some value needs the careful path."""


def convert_column(values: Array, column: Column, spelling: Spelling) -> Array | None:
    try:
        converted = _column(values, column, spelling)
    except (_NotPlain, pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    return None if column.required and converted.null_count else converted


def _require(condition: object) -> None:
    if not condition:
        raise _NotPlain


def _require_within(values: Array, low: float, high: float) -> None:
    ends = pc.min_max(values).as_py()
    _require(ends["min"] is None or low <= ends["min"] <= ends["max"] <= high)


def _all(mask: Array) -> bool:
    return bool(pc.all(mask, min_count=0).as_py())


def _column(values: Array, column: Column, spelling: Spelling) -> Array:
    if values.null_count == len(values):
        return pa.repeat(build_array([None], column)[0], len(values))
    if not column.repeated:
        return _elements(values, column, spelling)
    _require(pa.types.is_list(values.type) or pa.types.is_large_list(values.type))
    items = _elements(values.flatten(), column, spelling)
    _require(not items.null_count)
    zero = fixed_width([0], pa.int32())
    lengths = pc.coalesce(pc.list_value_length(values).cast(pa.int32()), zero[0])
    return pa.ListArray.from_arrays(pa.concat_arrays([zero, pc.cumulative_sum(lengths)]), items)


def _elements(values: Array, column: Column, spelling: Spelling) -> Array:
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if column.type is ColumnType.RECORD:
        return _records(values, column, spelling)
    if pa.types.is_large_string(values.type):
        values = values.cast(pa.string())
    if pa.types.is_string(values.type) and spelling.null_values:
        is_null = pc.is_in(values, value_set=strings(list(spelling.null_values)))
        if is_null.true_count:
            values = pc.if_else(is_null, pa.nulls(1, pa.string())[0], values)
    _require(column.type in _CONVERTERS)
    return _CONVERTERS[column.type](values, column, spelling).cast(element_type(column))


def _records(values: Array, column: Column, spelling: Spelling) -> Array:
    _require(pa.types.is_struct(values.type))
    given = dict(zip((f.name.lower() for f in values.type), values.flatten(), strict=True))
    _require(len(given) == values.type.num_fields)
    children = []
    for field in column.fields:
        child = _column(given.pop(field.name.lower(), pa.nulls(len(values))), field, spelling)
        _require(not field.required or child.null_count == values.null_count)
        children.append(child)
    _require(not given)
    names = [field.name for field in column.fields]
    return pa.StructArray.from_arrays(children, names, mask=values.is_null())


def _strings(values: Array, column: Column, spelling: Spelling) -> Array:
    is_text = column.type is ColumnType.STRING
    _require(values.type == element_type(column))
    if column.max_length is not None:
        lengths = pc.utf8_length(values) if is_text else pc.binary_length(values)
        _require_within(lengths, 0, column.max_length)
    return values


def _integers(values: Array, column: Column, spelling: Spelling) -> Array:
    if pa.types.is_string(values.type):
        # Arrow reads 0x10 as 16.
        data = values.buffers()[2].to_pybytes()
        _require(b"x" not in data and b"X" not in data)
    elif pa.types.is_float64(values.type):
        _require_within(values, 1 - EXACT_FLOATS, EXACT_FLOATS - 1)
    else:
        _require(pa.types.is_integer(values.type))
    return values


def _floats(values: Array, column: Column, spelling: Spelling) -> Array:
    if not pa.types.is_string(values.type):
        _require(pa.types.is_floating(values.type) or pa.types.is_integer(values.type))
        return values
    floats = _with_decimal_points(values, spelling).cast(pa.float64())
    _require(_all(pc.is_finite(floats)))
    _require_within(floats, 1 - EXACT_FLOATS, EXACT_FLOATS - 1)
    return floats


def _decimals(values: Array, column: Column, spelling: Spelling) -> Array:
    before, after = decimal_digits(column)
    if pa.types.is_decimal(values.type) or pa.types.is_integer(values.type):
        ends = pc.min_max(values).as_py().values()
        _require(all(-(10**before) < end < 10**before for end in ends if end is not None))
        return values.cast(pa.decimal128(38, after))
    _require(pa.types.is_string(values.type))
    values = _with_decimal_points(values, spelling)
    # Arrow's parser can wrap around at 128 bits, but not on short texts with no exponent.
    data, longest = values.buffers()[2].to_pybytes(), pc.max(pc.binary_length(values)).as_py() or 0
    if column.precision is None and longest <= before and b"e" not in data and b"E" not in data:
        return values
    whole = f"[0-9]{{1,{before}}}" if before else "0"
    fraction = f"[0-9]{{0,{after}}}0{{0,{9 - after}}}"
    _require(_all(pc.match_substring_regex(values, rf"^-?{whole}(\.{fraction})?$")))
    return values


def _with_decimal_points(values: Array, spelling: Spelling) -> Array:
    if spelling.decimal_mark == ".":
        return values
    has_point = pc.match_substring(values, ".").true_count
    _require(not has_point or spelling.decimal_mark is None)
    _require(not has_point or not pc.match_substring(values, ",").true_count)
    values = pc.replace_substring(values, ",", ".")
    if not spelling.decimal_mark and pc.match_substring_regex(values, _READS_BOTH_WAYS).true_count:
        _require(spelling.find_decimal_mark() == ("." if has_point else ","))
    return values


def _booleans(values: Array, column: Column, spelling: Spelling) -> Array:
    if pa.types.is_boolean(values.type):
        return values
    _require(pa.types.is_string(values.type))
    words = pc.ascii_lower(values)
    positions = pc.index_in(words, value_set=strings(TRUE_WORDS + FALSE_WORDS))
    _require(positions.null_count == values.null_count)
    return pc.less(positions, fixed_width([len(TRUE_WORDS)], pa.int32())[0])


def _first_text(texts: Array) -> str:
    return str((texts.drop_null()[:1].to_pylist() or [""])[0])


def _with_iso_dates(texts: Array, spelling: Spelling) -> Array:
    _require(not re.match("%Y.%d", spelling.date_format or ""))
    if _first_text(texts)[4:5] != "/":
        return texts
    _require(_all(pc.match_substring_regex(texts, "^..../../")))
    return pc.replace_substring(texts, "/", "-", max_replacements=2)


def _dates(values: Array, column: Column, spelling: Spelling) -> Array:
    if pa.types.is_string(values.type):
        values = _with_iso_dates(values, spelling).cast(pa.date32())
    _require(pa.types.is_date32(values.type))
    _require_within(values.view(pa.int32()), *DAY_RANGE)
    return values


def _moments(values: Array, column: Column, spelling: Spelling) -> Array:
    is_instant = column.type is ColumnType.TIMESTAMP
    if is_instant and (unit := times.EPOCH_UNITS.get(spelling.date_format or "")):
        _require(pa.types.is_string(values.type) or pa.types.is_integer(values.type))
        values = _integers(values, column, spelling).cast(pa.int64())
        _require_within(values, *((10**11, 10**14) if unit == "ms" else (0, 10**11)))
        values = values.view(pa.timestamp(unit, "UTC"))
    if pa.types.is_string(values.type):
        values = _parse_moments(_with_iso_dates(values, spelling))
    _require(pa.types.is_timestamp(values.type) and (is_instant or values.type.tz is None))
    if values.type.unit == "ns":
        in_utc = values.view(pa.timestamp("ns"))
        values = pc.floor_temporal(in_utc, unit="microsecond").view(values.type)
    counts = values.cast(pa.timestamp("us", values.type.tz)).view(pa.int64())
    _require_within(counts, *MICROSECOND_RANGE)
    if is_instant and values.type.tz is None:
        counts = _from_local(counts, spelling)
        _require_within(counts, *MICROSECOND_RANGE)
    return counts


def _parse_moments(texts: Array) -> Array:
    # Arrow is slow to fail, so the first value chooses between the two spellings.
    first = _first_text(texts)
    if re.search(r"\.\d{7}", str(texts[:20].to_pylist())):
        texts = pc.replace_substring_regex(texts, r"(\.\d{6})\d+", r"\1")
    if first.endswith(" UTC"):
        _require(_all(pc.ends_with(texts, " UTC")))
        texts = pc.replace_substring(texts, " UTC", "Z")
    elif not re.search("[-+Z]", first[10:]):
        return texts.cast(pa.timestamp("us"))
    # Arrow reads 10-11 as an hour and an offset, and an offset can carry the year 0 into range.
    _require_within(pc.find_substring(texts, ":"), _HOUR_END, _HOUR_END)
    _require(not pc.starts_with(texts, "0000").true_count)
    return texts.cast(pa.timestamp("us", "UTC"))


def _from_local(counts: Array, spelling: Spelling) -> Array:
    """Asks Python for each minute's offset, since Arrow's zone rules can differ from its own."""
    zone = spelling.zone
    if zone is None:
        raise _NotPlain
    if zone.key == "UTC":
        return counts
    # Since 1973, every clock change has come at the start of a minute.
    _require_within(counts, 3 * 366 * 1440 * _MINUTE, MICROSECOND_RANGE[1])
    minutes = pc.divide(counts, fixed_width([_MINUTE], pa.int64())[0]).dictionary_encode()
    offsets = []
    for minute in minutes.dictionary.to_pylist():
        offset = times.sole_offset(times.EPOCH + timedelta(minutes=minute), zone)
        if offset is None:
            raise _NotPlain
        offsets.append(offset // times.MICROSECOND)
    return pc.subtract(counts, fixed_width(offsets, pa.int64()).take(minutes.indices))


_CONVERTERS: dict[ColumnType, Callable[[Array, Column, Spelling], Array]] = {
    ColumnType.STRING: _strings,
    ColumnType.BYTES: _strings,
    ColumnType.INT64: _integers,
    ColumnType.FLOAT64: _floats,
    ColumnType.NUMERIC: _decimals,
    ColumnType.BOOL: _booleans,
    ColumnType.DATE: _dates,
    ColumnType.DATETIME: _moments,
    ColumnType.TIMESTAMP: _moments,
}
