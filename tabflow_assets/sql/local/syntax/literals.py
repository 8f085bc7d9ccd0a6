"""Numbers, strings and the names of types."""

import math
import re

from tabflow_assets.core.errors import suggestion
from tabflow_assets.sql.lexer import Kind, SqlError, Token
from tabflow_assets.sql.local import types
from tabflow_assets.sql.local.errors import located, not_supported
from tabflow_assets.sql.local.syntax.cursor import Cursor
from tabflow_assets.sql.local.syntax.nodes import Literal
from tabflow_assets.sql.local.types import Field, SqlType

_ESCAPE = re.compile(
    r"\\([0-3][0-7]{2}|[xX][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)", re.S
)
_ESCAPED = dict(zip("abfnrtv\\?\"'`", "\a\b\f\n\r\t\v\\?\"'`", strict=True))


def number(cursor: Cursor, sign: str = "") -> Literal:
    token = cursor.take()
    text = sign + token.text
    hexadecimal = "x" in text.lower()
    if not hexadecimal and not token.text.isdigit():
        if token.text.count(".") > 1 or math.isinf(float(text)):
            raise SqlError(f"{text} is not a valid FLOAT64.", token.line)
        return Literal(token.line, types.FLOAT64, text)
    if len(text) > 100 or not -(2**63) <= (value := int(text, 16 if hexadecimal else 10)) < 2**63:
        raise SqlError(f"{text} does not fit an INT64. Write NUMERIC '{text}'.", token.line)
    return Literal(token.line, types.INT64, value)


def string(cursor: Cursor) -> Literal:
    """Literals that follow one another are one."""
    line = cursor.line
    pieces: list[str | bytes] = []
    while cursor.peek().kind is Kind.STRING:
        if pieces and cursor.peek(-1).end == cursor.peek().start:
            raise SqlError("Two strings touch. To put a quote in a string, write \\'.", line)
        pieces.append(_unquote(cursor.take()))
    if all(isinstance(piece, str) for piece in pieces):
        return Literal(line, types.STRING, "".join(map(str, pieces)))
    chunks = [piece for piece in pieces if isinstance(piece, bytes)]
    if len(chunks) < len(pieces):
        raise SqlError("A string and a bytes literal cannot be joined.", line)
    return Literal(line, types.BYTES, b"".join(chunks))


def _unquote(token: Token) -> str | bytes:
    quoted = token.text.lstrip("rRbB")
    prefix = token.text[: -len(quoted)].lower()
    width = 3 if quoted[:3] in ("'''", '"""') else 1
    text = quoted[width:-width].replace("\r\n", "\n")
    if "b" in prefix:
        text = text.encode().decode("latin-1")

    def unescape(match: re.Match[str]) -> str:
        code = match[1]
        if code in _ESCAPED:
            return _ESCAPED[code]
        if len(code) > 1 and not ("b" in prefix and code[0] in "uU"):
            point = int(code, 8) if code.isdigit() else int(code[1:], 16)
            if point <= 0x10FFFF and not 0xD800 <= point <= 0xDFFF:
                return chr(point)
        message = f"\\{code} is not a valid escape. For a pattern, write a raw string: r'...'."
        raise SqlError(message, token.line)

    text = text if "r" in prefix else _ESCAPE.sub(unescape, text)
    return text.encode("latin-1") if "b" in prefix else text


def type_name(cursor: Cursor) -> SqlType:
    line = cursor.line
    name = cursor.word().upper()
    with located(line):
        if name in ("ARRAY", "STRUCT"):
            return _nested_type(cursor, name)
    if name == "RANGE":
        raise not_supported("The RANGE type", line)
    if name not in types.SCALARS:
        advice = ' Did you mean "FLOAT64"?' if name == "DOUBLE" else suggestion(name, types.SCALARS)
        raise SqlError(f'There is no type "{name}".{advice}', line)
    if cursor.at("("):
        raise not_supported(f"A parameterized {name} type in a query", line)
    return types.SCALARS[name]


def _nested_type(cursor: Cursor, name: str) -> SqlType:
    if cursor.accept("<>"):
        return types.struct_of([])
    cursor.expect("<")
    if name == "ARRAY":
        found = types.array_of(type_name(cursor))
    else:
        found = types.struct_of(cursor.separated(_field))
    cursor.expect(">")
    return found


def _field(cursor: Cursor) -> Field:
    name = cursor.name() if cursor.peek(1).name else None
    return Field(name, type_name(cursor))
