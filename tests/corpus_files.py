"""Corpus files built in memory, and a reader that returns their pairs and drop reasons."""

import io
import json
from xml.sax.saxutils import escape

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from toxsieve.corpus.blocks import DropReason
from toxsieve.corpus.loading import find_corpora
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.text.languages import parse_direction


def write_file(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read_blocks(path, content, direction="en-fr", uses_scores=False, **settings):
    direction = parse_direction(direction)
    settings = CorpusSettings(bitext=[write_file(path, content)], **settings)
    [corpus] = find_corpora(settings, direction, uses_scores)
    return [chunk() for chunk in corpus.iterate_chunks(direction)]


def read_rows(path, content, direction="en-fr", **settings):
    """Return (source, target) for each readable pair, and the reason's name for each other."""
    return [
        DropReason(reason).name.lower() if reason else (src, tgt)
        for block in read_blocks(path, content, direction, **settings)
        for src, tgt, reason in zip(
            block.src.to_strings(), block.tgt.to_strings(), block.drop_reasons, strict=True
        )
    ]


def build_jsonl(objects):
    return "".join(f"{json.dumps(item)}\n" for item in objects)


def build_parquet(objects):
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(objects), buffer)
    return buffer.getvalue()


def build_arrow(objects, create_writer=pa.ipc.new_stream):
    table, buffer = pa.Table.from_pylist(objects), io.BytesIO()
    with create_writer(buffer, table.schema) as writer:
        writer.write_table(table)
    return buffer.getvalue()


def build_workbook(**sheets):
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(buffer)
    return buffer.getvalue()


def build_tmx(*units):
    """Each unit maps language tags to the XML of their segments."""
    variants = (
        "".join(f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in unit.items())
        for unit in units
    )
    return (
        '<?xml version="1.0"?>\n<tmx><body>'
        + "".join(f"<tu>{xml}</tu>\n" for xml in variants)
        + "</body></tmx>"
    )


def wrap_xliff(body, source="en-US", target="fr"):
    return (
        '<?xml version="1.0"?>\n<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">'
        f'<file source-language="{source}" target-language="{target}"><body>\n{body}</body></file></xliff>'
    )


def build_xliff(pairs, **languages):
    units = (
        f"<trans-unit><source>{escape(src)}</source><target>{escape(tgt)}</target></trans-unit>\n"
        for src, tgt in pairs
    )
    return wrap_xliff("".join(units), **languages)


def build_po(pairs, header=r"Language: fr\n"):
    quoted_pairs = ([json.dumps(text, ensure_ascii=False) for text in pair] for pair in pairs)
    entries = "".join(f"\n#: a.c:1\nmsgid {src}\nmsgstr {tgt}\n" for src, tgt in quoted_pairs)
    return f'# A comment\nmsgid ""\nmsgstr ""\n"{header}"\n{entries}'
