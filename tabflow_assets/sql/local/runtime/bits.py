"""Bit operations on BYTES."""

import operator

from tabflow_assets.sql.local.errors import BadValue
from tabflow_assets.sql.local.runtime.registry import exposed

_OPERATORS = {"&": operator.and_, "|": operator.or_, "^": operator.xor}


@exposed
def combine_bits(symbol: str, left: bytes, right: bytes) -> bytes:
    if len(left) != len(right):
        raise BadValue("a bit operation takes BYTES of equal length")
    return bytes(map(_OPERATORS[symbol], left, right))


@exposed
def invert_bits(value: bytes) -> bytes:
    return bytes(byte ^ 0xFF for byte in value)


@exposed
def shift_bits(symbol: str, value: bytes, places: int) -> bytes:
    """The length stays, and zeros come in."""
    if places < 0:
        raise BadValue("a shift is negative")
    number, width = int.from_bytes(value), 8 * len(value)
    shifted = number << min(places, width) if symbol == "<<" else number >> places
    return (shifted % (1 << width)).to_bytes(len(value))


@exposed
def count_bits(value: bytes) -> int:
    return int.from_bytes(value).bit_count()
