"""Names as people may give them: `mart.*` is a layer, and `NAME+` takes all downstream too."""

from collections.abc import Collection
from fnmatch import fnmatchcase


def is_selector(given: str) -> bool:
    return "*" in given or given.endswith("+")


def matched_by(given: str, names: Collection[str]) -> list[str]:
    """The names that it stands for, before a `+` adds what is downstream of them."""
    if given in names:
        return [given]
    pattern = given.removesuffix("+")
    return [name for name in names if name == pattern or fnmatchcase(name, pattern)]
