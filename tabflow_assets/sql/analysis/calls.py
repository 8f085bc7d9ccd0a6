"""What we know of functions and operators: their shapes, and which hand an argument on."""

from sqlglot import exp

from tabflow_assets.sql.analysis.shapes import (
    DATE,
    DATETIME,
    JSON,
    LITERAL,
    SCALAR,
    TIMESTAMP,
    UNKNOWN,
    Shape,
    array_of,
    common_shape,
    shape_of_type,
)
from tabflow_assets.sql.analysis.terms import Nature, Term

CLOCK_FUNCTIONS = {"currentdate", "currentdatetime", "currenttime", "currenttimestamp"}
COUNTS = {"count", "countif", "approxdistinct", "hll_count.merge", "hll_count.extract", "grouping"}

# The arguments that may become the result, whole or as an array's elements.
_HANDED_ON = {
    **dict.fromkeys(["anyvalue", "argmax", "argmin", "havingmax", "max", "min"], ("this",)),
    **dict.fromkeys(["firstvalue", "lastvalue", "nthvalue", "window"], ("this",)),
    **dict.fromkeys(["ignorenulls", "respectnulls", "order", "limit", "safefunc"], ("this",)),
    **dict.fromkeys(["arrayagg", "arrayconcatagg", "arrayreverse", "bracket"], ("this",)),
    **dict.fromkeys(["cast", "trycast", "nullif"], ("this",)),
    **dict.fromkeys(["lag", "lead"], ("this", "default")),
    **dict.fromkeys(["coalesce", "greatest", "least", "arrayconcat"], ("this", "expressions")),
    **dict.fromkeys(["array", "distinct"], ("expressions",)),
    "if": ("true", "false"),
    "case": ("ifs", "default"),
}
_FIXED_SHAPES = {
    **dict.fromkeys(["date", "datefromparts", "datefromunixdate", "strtodate", "lastday"], DATE),
    **dict.fromkeys(["timestamp", "unixtotime", "strtotime"], TIMESTAMP),
    **dict.fromkeys(["datetime", "tsordstodatetime", "parsedatetime"], DATETIME),
    **dict.fromkeys(["split", "generateseries", "regexpextractall"], array_of(SCALAR)),
    "generatedatearray": array_of(DATE),
    "generatetimestamparray": array_of(TIMESTAMP),
    "currentdate": DATE,
    "currentdatetime": DATETIME,
    "currenttimestamp": TIMESTAMP,
    "parsejson": JSON,
    "null": LITERAL,
}
_SAME_TIME_TYPE = {
    kind + verb for kind in ("date", "datetime", "timestamp") for verb in ("add", "sub", "trunc")
}


def handed_on(term: Term) -> list[Term]:
    return term.all_in(*_HANDED_ON.get(term.op, ()))


def nature_of(node: exp.Expr) -> Nature:
    if isinstance(node, exp.AggFunc | exp.Window):
        return Nature.GROUP
    is_opaque = isinstance(node, exp.Anonymous | exp.Rand | exp.Uuid | exp.Lambda)
    return Nature.OPAQUE if is_opaque else Nature.ROW


def shape_of_call(term: Term) -> Shape:
    if isinstance(term.node, exp.Cast):
        return shape_of_type(term.node.to)
    if term.op in _HANDED_ON:
        shape = common_shape(arg.shape for arg in handed_on(term))
        if term.op in ("array", "arrayagg"):
            return array_of(shape)
        return shape.element if term.op == "bracket" else shape
    if term.op in _FIXED_SHAPES:
        return _FIXED_SHAPES[term.op]
    if term.op == "extract" and (part := term.arg("this")) and part.value == "DATE":
        return DATE
    return _shape_of_time_arithmetic(term)


def _shape_of_time_arithmetic(term: Term) -> Shape:
    first, second = term.arg("this"), term.arg("expression")
    if first is None or not first.shape.is_temporal:
        return UNKNOWN
    if term.op in ("add", "sub") and second:
        if second.op == "interval":
            return DATETIME if first.shape == DATE else first.shape
        return first.shape if second.op in ("literal", "neg") else UNKNOWN
    if first.shape == DATE and term.op in ("datetimeadd", "datetimesub", "datetimetrunc"):
        return DATETIME
    return first.shape if term.op in _SAME_TIME_TYPE else UNKNOWN
