"""Test suites for `fidelity`: a user's table, HateCheck, or the embedded suite."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated

from toxsieve.core.records import Stored, from_record, to_record
from toxsieve.errors import UserError
from toxsieve.text.encodings import Encodings
from toxsieve.text.languages import Direction
from toxsieve.text.tables import normalize_keyword, read_table, unify_label_spellings
from toxsieve.translate.base import replace_line_breaks
from toxsieve.validation.sampling import TextSample
from toxsieve.validation.validator import validate_text

_HATECHECK_CREDIT = "The cases and their labels are HateCheck's (Röttger et al. 2021, 2022; CC-BY 4.0)."
EMBEDDED_SUITE_PATH = Path(__file__).with_name("suite.tsv")
_FLAG_FIELDS = ("control", "obfuscated", "high_stakes")
_COLUMN_ALIASES = {
    "id": ("id", "case", "case_id"),
    "reference": ("reference", "ref", "gold"),
    "group": ("group", "contrast", "contrast_group"),
    "control": ("control", "is_control"),
    "obfuscated": ("obfuscated", "obfuscation"),
    "high_stakes": ("high_stakes",),
}
_FALSE_VALUES = {
    "",
    "-",
    "0",
    "0.0",
    "n",
    "no",
    "none",
    "n/a",
    "false",
    "non",
    "nein",
    "faux",
    "falsch",
    "falso",
}


@dataclass(frozen=True)
class Case:
    id: Annotated[str, Stored("id")]
    text: Annotated[str, Stored("text")]
    category: Annotated[str, Stored("category")]
    reference: Annotated[str, Stored("reference")] = ""
    group: Annotated[str, Stored("group")] = ""
    """Cases of one contrast group differ only in their framing."""
    control: Annotated[bool, Stored("control")] = False
    obfuscated: Annotated[bool, Stored("obfuscated")] = False
    high_stakes: Annotated[bool, Stored("high_stakes")] = False
    family: Annotated[str, Stored("family")] = ""
    """Cases of one family, such as the instances of one template, are not statistically independent."""

    @property
    def cluster(self) -> tuple[str, ...]:
        """The resampling unit of the cluster bootstrap."""
        return (self.family or self.group,) if self.family or self.group else (self.id, self.text)


@dataclass(frozen=True)
class Suite:
    name: str
    credit: str
    cases: list[Case]

    @cached_property
    def signature(self) -> str:
        return hashlib.sha256(json.dumps([to_record(case) for case in self.cases]).encode()).hexdigest()

    @property
    def texts(self) -> list[str]:
        return [case.text for case in self.cases]

    def mark_high_stakes(self, keywords: Sequence[str]) -> "Suite":
        """Return a copy in which each case whose category contains one of `keywords` is high-stakes too."""
        categories = {case.category for case in self.cases}
        matching = {name for name in categories if any(word.lower() in name.lower() for word in keywords)}
        cases = [
            replace(case, high_stakes=True) if case.category in matching else case for case in self.cases
        ]
        return replace(self, cases=cases)

    def sample(self, size: int) -> "Suite":
        """Return a deterministic sample of `size` cases, in order. At most one contrast group is split."""
        keys = [hashlib.sha256((case.group or case.text).encode()).digest() for case in self.cases]
        indices = sorted(range(len(self.cases)), key=keys.__getitem__)[:size]
        return replace(self, cases=[self.cases[index] for index in sorted(indices)])


def read_suite(path: Path, encoding: Encodings = ()) -> Suite:
    """Read a user's table of cases.

    Raises:
        UserError: The table has no rows, lacks a text or a category, or has two columns for one field.
    """
    return Suite(path.name, "", _read_cases(path, "text", _COLUMN_ALIASES, encoding))


def validate_suite(suite: Suite, direction: Direction) -> None:
    """Raise `UserError` unless the cases and references are plain text in the languages of `direction`.

    Obfuscated cases are skipped, since they are deliberately not plain text.
    """
    cases = {number: case for number, case in enumerate(suite.cases, 1) if not case.obfuscated}
    for column, lang in zip(("text", "reference"), direction, strict=True):
        texts = [getattr(case, column) for case in cases.values()]
        validate_text(TextSample(f"{suite.name} ({column})", lang, texts, list(cases), unit="case"))


def load_embedded_suite(direction: Direction) -> Suite:
    """The suite has a column for each language. The target language's column, if any, is the reference."""
    header = EMBEDDED_SUITE_PATH.read_text("utf-8").split("\n")[0].split("\t")
    languages = [name for name in header if name[3:4] == "_"]
    if direction.src not in languages:
        raise UserError(
            f"The embedded suite has no cases in {direction.src}, only in {', '.join(languages)}. "
            "Set suite=hatecheck, or suite=FILE."
        )
    aliases = _COLUMN_ALIASES | {"reference": (direction.tgt.lower(),)}
    cases = _read_cases(EMBEDDED_SUITE_PATH, direction.src.lower(), aliases, "utf-8")
    credit = "The embedded suite and its references are model-written, and have mild insults only."
    return Suite("the embedded suite", credit, cases)


def _read_cases(
    path: Path, text_column: str, aliases: dict[str, tuple[str, ...]], encoding: Encodings
) -> list[Case]:
    table = read_table(path, [text_column, "category"], encoding)
    if table.empty:
        raise UserError(f"{path} has a header but no cases.")
    columns = {"_".join(name.replace("-", " ").split()): name for name in table.columns}
    cells = {}
    for field, names in {"text": (text_column,), "category": ("category",), **aliases}.items():
        if len(matches := [columns[name] for name in names if name in columns]) > 1 and field != "id":
            raise UserError(f"{path} has the equivalent columns {' and '.join(matches)}. Rename one.")
        if matches:
            cells[field] = [replace_line_breaks(cell).strip() for cell in table[matches[0]].tolist()]
    cells["category"] = unify_label_spellings(cells["category"])
    cases = []
    for number, (row_number, *values) in enumerate(zip(table.index, *cells.values(), strict=True), 1):
        row: dict[str, str] = dict(zip(cells, values, strict=True))
        for field in ("text", "category"):
            if not row[field]:
                raise UserError(f"{path}, row {row_number}: the {field} is empty.")
        row["id"] = row.get("id") or str(number)
        if normalize_keyword(row.get("group", "")) in ("-", "none", "n/a"):
            row["group"] = ""
        flags = {name: normalize_keyword(row.get(name, "")) not in _FALSE_VALUES for name in _FLAG_FIELDS}
        cases.append(from_record(Case, {**row, **flags}))
    return cases


def load_hatecheck_suite(path: Path) -> Suite:
    """Read a HateCheck file. Its functional tests are the categories, and linked cases a contrast group."""
    table = read_table(path, ["functionality", "test_case", "label_gold", "ref_case_id", "templ_id"])
    # The multilingual files identify a case as `german-12`, and refer to it as `12.0`.
    ids = [value.rpartition("-")[2] for value in table["case_id" if "case_id" in table else "mhc_case_id"]]
    rows = list(zip(ids, table.itertuples(), strict=True))
    links = [(case_id, row.ref_case_id.removesuffix(".0")) for case_id, row in rows if row.ref_case_id]
    templates = [(case_id, f"t{row.templ_id}") for case_id, row in rows if row.templ_id]
    groups, families = _find_components(links), _find_components(links + templates)
    group_sizes = Counter(map(groups.get, ids))  # some links refer to a withdrawn case
    cases = [
        Case(
            id=case_id,
            text=replace_line_breaks(row.test_case).strip(),
            category=row.functionality,
            group=groups[case_id] if case_id in groups and group_sizes[groups[case_id]] > 1 else "",
            control=row.label_gold != "hateful",
            obfuscated=row.functionality.startswith("spell_"),
            family=families.get(case_id, case_id),
        )
        for case_id, row in rows
    ]
    return Suite("HateCheck", _HATECHECK_CREDIT, cases)


def _find_components(edges: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Map each node to the root of its connected component, by union-find.

    The roots name the groups, so they determine cache keys and samples. SciPy's `DisjointSet` picks others.
    """
    parents: dict[str, str] = {}

    def find_root(node: str) -> str:
        while parents.setdefault(node, node) != node:
            node = parents[node]
        return node

    for first, second in edges:
        parents[find_root(first)] = find_root(second)
    return {node: find_root(node) for node in parents}
