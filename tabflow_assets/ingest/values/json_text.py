"""JSON that keeps every digit, and that refuses a key given twice."""

import json
import math
from collections import Counter
from decimal import Decimal

from tabflow_assets.ingest.faults import BadValue
from tabflow_assets.ingest.limits import MAX_NESTING
from tabflow_assets.ingest.values.spelling import Number

TOO_DEEP = f"is nested more than {MAX_NESTING} levels deep, which is the limit"


class RepeatedKey(ValueError):
    def __init__(self, key: str) -> None:
        self.key = key


def unique_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise RepeatedKey(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return members


def _integer(text: str) -> int | Number:
    return int(text) if len(text) < 20 else Number(text)


DECODER = json.JSONDecoder(
    object_pairs_hook=unique_keys, parse_float=Number, parse_int=_integer, parse_constant=Number
)


def parse_json(text: str) -> object:
    try:
        return DECODER.decode(text)
    except RepeatedKey:
        raise BadValue("is JSON that gives one key twice") from None
    except ValueError:
        raise BadValue("is not valid JSON", declare="STRING") from None
    except RecursionError:
        raise BadValue(TOO_DEEP) from None


def write_json(value: object, depth: int = 0) -> str:
    if depth > MAX_NESTING:
        raise BadValue(TOO_DEEP)
    if isinstance(value, dict):
        members = (
            f"{write_json(str(key))}:{write_json(item, depth + 1)}" for key, item in value.items()
        )
        return f"{{{','.join(members)}}}"
    if isinstance(value, list):
        return f"[{','.join(write_json(item, depth + 1) for item in value)}]"
    if isinstance(value, Number | Decimal | float):
        if not math.isfinite(float(value)):
            raise BadValue("holds a number that is not finite, which JSON cannot")
        return str(value)
    if value is None or isinstance(value, str | int):
        return json.dumps(value, ensure_ascii=False)
    raise BadValue(f"holds a {type(value).__name__}, which JSON cannot")
