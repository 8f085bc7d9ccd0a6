"""The bytes of files in binary formats."""

import io
import zipfile

import fastavro
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq


def zipped(members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return out.getvalue()


def parquet(**arrays):
    out = io.BytesIO()
    pq.write_table(pa.table(arrays), out)
    return out.getvalue()


def avro(fields, rows, codec="null"):
    out = io.BytesIO()
    declared = [{"name": name, "type": kind} for name, kind in fields.items()]
    records = [dict(zip(fields, row, strict=True)) for row in rows]
    fastavro.writer(out, {"type": "record", "name": "Row", "fields": declared}, records, codec)
    return out.getvalue()


def workbook(edit=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    if edit:
        edit(sheet)
    out = io.BytesIO()
    book.save(out)
    return out.getvalue()
