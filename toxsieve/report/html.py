"""Self-contained HTML pages, and the example sentences that they show.

Each feature keeps its page template in its own package. The template extends `base.html` and imports the
macros of `macros.html`, both in templates/. Jinja escapes all text.
"""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import TypedDict

import jinja2
from markupsafe import Markup

from toxsieve import __version__
from toxsieve.core.filesystem import write_text

_TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
_MAX_EXAMPLE_CHARACTERS = 600

Spans = Iterable[Sequence[int]]
"""The start and end offset of each hit, in code points."""


class Example(TypedDict):
    """An item of the macro `render_examples`, as page.js reads it."""

    tags: list[str]
    texts: list[list[str]]
    """The result of `split_at_spans` for each text."""


def write_page(path: Path, template_path: Path, **context: object) -> None:
    """Render the Jinja template at `template_path` with the variables `context`, and write it to `path`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template_path.parent, _TEMPLATE_DIRECTORY]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    script, style = ((_TEMPLATE_DIRECTORY / name).read_text("utf-8") for name in ("page.js", "page.css"))
    # The page's content security policy allows only the script with this digest.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals.update(
        script=Markup(script), script_digest=digest, style=Markup(style), version=__version__
    )
    environment.filters["flatten_properties"] = _flatten_properties
    write_text(path, environment.get_template(template_path.name).render(context))


def _flatten_properties(properties: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield the dotted key and the value of each nested item, both in command-line syntax."""
    for key, value in properties.items():
        if isinstance(value, dict) and value:
            yield from _flatten_properties(value, f"{prefix}{key}.")
        elif isinstance(value, str | Path):
            yield f"{prefix}{key}", str(value)
        else:
            yield f"{prefix}{key}", json.dumps(value, ensure_ascii=False, default=str)


def build_example(tags: Iterable[str], *texts: tuple[str, Spans]) -> Example:
    """Return an example of `texts`, such as a source and its translation, each with spans to highlight."""
    return {"tags": list(tags), "texts": [split_at_spans(text, spans) for text, spans in texts]}


def interleave_groups[T](groups: Iterable[Iterable[T]], max_count: int) -> list[T]:
    """Take up to `max_count` items round-robin, so that a large group does not displace the others."""
    items = chain.from_iterable(zip_longest(*groups))
    return list(islice((item for item in items if item is not None), max_count))


def split_at_spans(text: str, spans: Spans) -> list[str]:
    """Split `text` into segments, of which those at odd indices are `spans`, with overlaps merged.

    This is not left to the browser, whose string offsets count UTF-16 code units. A long text, such as a
    looping output, is truncated around its first span.
    """
    offsets: list[int] = []
    for start, end in sorted(map(tuple, spans)):
        if offsets and start <= offsets[-1]:
            offsets[-1] = max(offsets[-1], end)
        else:
            offsets += [start, end]
    if len(text) > _MAX_EXAMPLE_CHARACTERS:
        window_start = max(0, offsets[0] - _MAX_EXAMPLE_CHARACTERS // 2) if offsets else 0
        window_end = window_start + _MAX_EXAMPLE_CHARACTERS
        prefix, suffix = "…" if window_start else "", "…" if window_end < len(text) else ""
        text = prefix + text[window_start:window_end] + suffix
        offsets = [min(offset, window_end) - window_start + len(prefix) for offset in offsets]
        clipped_spans = zip(offsets[::2], offsets[1::2], strict=True)
        offsets = [offset for start, end in clipped_spans if start < end for offset in (start, end)]
    return [text[start:end] for start, end in zip([0, *offsets], [*offsets, len(text)], strict=True)]
