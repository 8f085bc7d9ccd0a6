"""The `load` section of a lake table: which files make a day, and how to read them."""

import codecs
import re
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from tabflow_assets.core.settings import Duration, Names, Settings, ZoneName

# These say when and from where files come, not what rows their bytes hold.
_ARRIVAL_KEYS = {"path", "wait_for", "complete_after", "if_missing"}
# These say whether a day loads. One that has loaded would get the same rows.
_TOLERANCE_KEYS = {"unknown_columns", "max_rejected_rows", "may_lack"}
# This alters only days that have copies, and their records say how those were counted.
_RECORDED_KEYS = {"duplicates"}

# Files that are said to be in these are nearly always in Microsoft's supersets of them.
_SUPERSETS = {"shift_jis": "cp932", "gb2312": "gbk", "euc_kr": "cp949", "utf-8-sig": "utf-8"}
_FORMATS_OF_KEYS = {
    **dict.fromkeys(("separator", "quote", "escape"), ("csv",)),
    **dict.fromkeys(("header", "footer"), ("csv", "xlsx")),
    "comment": ("csv", "xlsx", "json", "ltsv", "lines"),
}
_OTHER_NAMES = {"windows-31j": "cp932", "utf-8-bom": "utf-8"}


def known_encoding(name: str) -> str:
    try:
        codec = codecs.lookup(_OTHER_NAMES.get(name.lower(), name)).name
        b"text".decode(codec, "replace")
    except (LookupError, ValueError):
        raise ValueError(
            f'"{name}" is not a text encoding. Write it like utf-8, utf-16, cp932 or cp1252'
        ) from None
    return _SUPERSETS.get(codec, codec)


def _whole_date_format(text: str) -> str:
    if text in ("%s", "%Q"):
        return text
    for short, whole in {"%-": "%", "%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%Z": "%z"}.items():
        text = text.replace(short, whole)
    codes = re.findall("%(.?)", text.replace("%%", ""))
    used = set(codes)
    if unknown := used - set("YymbBdjaAHIpMSfz"):
        raise ValueError(
            f'"%{min(unknown)}" cannot be used in a date format. '
            "Choose from: %Y %y %m %b %B %d %j %a %A %H %I %p %M %S %f %z, or %s or %Q alone"
        )
    has_day = "j" in used or ("d" in used and used & set("mbB"))
    if not has_day or not used & set("Yy") or len(used) < len(codes):
        raise ValueError(
            f'"{text}" must give the year, the month and the day, each once. '
            'Write it like "%d/%m/%Y" or "%m/%d/%Y"'
        )
    if ("I" in used) != ("p" in used):
        raise ValueError(f'"{text}" needs %I and %p together for a 12-hour clock, or else %H')
    return text


def _one_character(text: str) -> str:
    if len(text) != 1 or text in "\r\n\0":
        raise ValueError('this must be one character. Write a tab as "\\t", in double quotes')
    return text


def _quote(text: str) -> str:
    if not text.isascii():
        raise ValueError('this must be an ASCII character, or "" for no quoting')
    return text and _one_character(text)


def _markers(value: object) -> object:
    """Checked here, so that a mistake gives one message and not one for each allowed form."""
    for own in value.values() if isinstance(value, dict) else [value]:
        texts = own if isinstance(own, list | tuple) else [own]
        if not all(type(text) in (str, int, float) for text in texts):
            raise ValueError('write a list of texts, like [NA, "null"], or {score: [NA]} by column')
    return value


def _label_or_flag(value: object) -> object:
    if isinstance(value, list | dict):
        raise ValueError("write the label of the totals, like Total, or else true or false")
    return value


_Character = Annotated[str, AfterValidator(_one_character)]
_LineStart = Annotated[str, Field(min_length=1)]


class Load(Settings):
    path: str = Field(
        alias="from",
        description="A storage root, or ./ for a seed in the project, and then a file pattern.",
    )
    format: Literal["csv", "json", "parquet", "xlsx", "avro", "ltsv", "lines"] | None = Field(
        None, description="By default, the content and then the extension decide."
    )
    wait_for: str | None = Field(
        None, description="A marker file, such as _SUCCESS, that the day's folder must hold."
    )
    complete_after: Duration = Field(
        timedelta(0), description="Files keep coming this long after the day's end."
    )
    if_missing: Literal["wait", "empty"] = Field(
        "wait", description="Whether a complete day with no file waits, or counts as empty."
    )
    keep: Literal["all", "latest"] = Field(
        "all", description="With latest, only the newest file or folder counts."
    )
    duplicates: Literal["refuse", "keep"] = Field(
        "refuse", description="With keep, files that repeat each other's rows all count."
    )
    may_lack: Names = Field(
        (), description="Columns that a file may lack, although earlier files had them."
    )
    encoding: Annotated[str, AfterValidator(known_encoding)] | None = Field(
        None,
        description="For files with no byte-order mark, such as cp1252 or cp932. By default, "
        "UTF-8.",
    )
    header: bool = Field(True, description="With false, columns come in the schema's order.")
    separator: _Character | None = Field(
        None, description="One character. By default, a comma, semicolon, bar or tab is recognised."
    )
    quote: Annotated[str, AfterValidator(_quote)] | None = Field(
        None, description='The quoting character, or "" for none. By default, a double quote.'
    )
    escape: _Character | None = Field(
        None,
        description="A backslash reads text as MySQL and PostgreSQL write it, with \\N for NULL.",
    )
    comment: _LineStart | None = Field(
        None, description="Lines that start with this text are skipped."
    )
    footer: _LineStart | None = Field(
        None, description="The table ends at the first line that starts with this text."
    )
    null_values: Annotated[Names | dict[str, Names], BeforeValidator(_markers)] = Field(
        (),
        description="Texts that mean NULL, beside the empty cell: [NA], or {score: [NA]} by "
        "column.",
    )
    columns: dict[str, str] = Field(
        {}, description="Maps headers in the file to columns, as in {Impr: impressions}."
    )
    date_format: Annotated[str, AfterValidator(_whole_date_format)] | None = Field(
        None,
        description="For dates that do not start with the year, such as %d/%m/%Y. %s and %Q are "
        "seconds and milliseconds since the epoch.",
    )
    timezone: ZoneName | None = Field(
        None,
        description="The zone of timestamps with no offset. They need it unless the project is in"
        " UTC.",
    )
    totals_row: Annotated[StrictBool | str | None, BeforeValidator(_label_or_flag)] = Field(
        None,
        description="The label of totals to leave out; true for unlabelled ones too; false if "
        "none.",
    )
    unknown_columns: Literal["fail", "warn"] = Field(
        "fail", description="With warn, a file with undeclared columns loads without them."
    )
    decimal_mark: Literal[".", ","] | None = Field(
        None, description="Needed where numbers such as 1.234 are ambiguous."
    )
    sheet: str | None = Field(
        None, description="A workbook's sheet. By default, the one that has the columns."
    )
    max_rejected_rows: int = Field(
        0,
        ge=0,
        le=10_000,
        description="Bad rows that a day may set aside before it fails, up to 10,000.",
    )
    handoff: bool = Field(
        False, description="Whether `from` is another project's export, with a manifest."
    )

    @model_validator(mode="after")
    def _has_a_dialect_that_fits(self) -> Self:
        for key in sorted(self.model_fields_set & _FORMATS_OF_KEYS.keys()):
            if self.format not in (None, *_FORMATS_OF_KEYS[key]):
                raise ValueError(f"{key} has no use in {self.format} files. Remove it")
        quote = '"' if self.quote is None else self.quote
        signs = [sign for sign in (self.separator, quote, self.escape) if sign]
        if len(set(signs)) < len(signs) or (not self.separator and set(signs) & set(",;\t|")):
            raise ValueError(
                "separator, quote and escape must differ. A doubled quote needs no escape"
            )
        return self

    @property
    def counts_copies(self) -> bool:
        """Whether every file counts, whatever the others hold."""
        return self.duplicates == "keep" or self.handoff

    def result_settings(self) -> dict[str, object]:
        """The settings that can alter rows. Defaults are left out, so new keys outdate nothing."""
        implied = {"format"} if f".{self.format}" in self.path.lower().split("/")[-1] else set()
        left_out = _ARRIVAL_KEYS | _TOLERANCE_KEYS | _RECORDED_KEYS | implied
        # The usual quote, when written, only lets through values that look like whole rows.
        left_out |= {"quote"} if self.quote == '"' else set()
        return self.model_dump(mode="json", exclude_defaults=True, exclude=left_out)
