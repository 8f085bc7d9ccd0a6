"""BigQuery SQL as tokens.

Fingerprints that are stored with users' data rest on these tokens, so they come from this one
pattern and not from a library that may cut text differently in its next release.
"""

import re
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from tabflow_assets.core.errors import UsageError


class SqlError(UsageError):
    """SQL that cannot run. `file` is set where the fault lies in a shared function's file."""

    def __init__(self, message: str, line: int | None, file: str | None = None) -> None:
        super().__init__(message, line, file)
        self.message = message
        self.line = line
        self.file = file

    def __str__(self) -> str:
        place = ", ".join(filter(None, [self.file, f"line {self.line}" if self.line else None]))
        return f"{place}: {self.message}" if place else self.message


class Kind(Enum):
    WORD = "word"
    QUOTED = "quoted"
    STRING = "string"
    NUMBER = "number"
    PARAMETER = "parameter"
    SYMBOL = "symbol"


class Token(NamedTuple):
    kind: Kind
    text: str
    start: int
    line: int
    key: str
    """The text, with a bare word in capitals, to compare with keywords and symbols."""
    name: str | None = None
    """What it names, if it can be an identifier."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)


_TOKEN = re.compile(
    r"""
      (?P<blank> [\s\ufeff]+ | (?:--|\#)[^\n]* | /\*.*?\*/ )
    | (?P<string> (?i:rb|br|r|b)? (?: '{3}(?:\\.|[^\\])*?'{3} | "{3}(?:\\.|[^\\])*?"{3}
                                    | '(?!'')(?:\\.|[^\\'\n])*' | "(?!"")(?:\\.|[^\\"\n])*" ) )
    | (?P<quoted> `(?:\\.|[^\\`\n])*` )
    | (?P<unclosed> /\* | ['"`] )
    | (?P<number> (?: 0[xX][0-9a-fA-F]+ | [0-9]+(?:\.[0-9]*)?(?:[eE][+-]?[0-9]+)? ) (?!\w) )
    | (?P<parameter> @@?(?:\w+|`\w+`) )
    | (?P<word> \w+ )
    | (?P<symbol> . )
    """,
    re.VERBOSE | re.DOTALL,
)
_KINDS = {kind.value: kind for kind in Kind}
_UNCLOSED = {"/*": "comment", "`": "quoted name", "'": "string", '"': "string"}


# Each stage of a query's analysis asks for the tokens of the same few texts.
@lru_cache(maxsize=16)
def tokenize(sql: str) -> tuple[Token, ...]:
    """Leaves out comments and layout. Each symbol is one character."""
    tokens, line = [], 1
    for match in _TOKEN.finditer(sql):
        group, text = match.lastgroup, match[0]
        if group == "word":
            tokens.append(Token(Kind.WORD, text, match.start(), line, text.upper(), text))
            continue
        if group == "unclosed":
            raise SqlError(f"The {_UNCLOSED[text]} that opens with {text} is never closed.", line)
        if group != "blank":
            name = text.strip("`") if group == "quoted" else None
            tokens.append(Token(_KINDS[str(group)], text, match.start(), line, text, name))
        line += text.count("\n")
    return tuple(tokens)
