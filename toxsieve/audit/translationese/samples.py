"""Load labeled sets of sentences, and sample equal-sized batches from them."""

import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from toxsieve.audit.corpus_audit import CorpusAudit
from toxsieve.audit.settings import TranslationeseSettings
from toxsieve.corpus.blocks import Origin
from toxsieve.errors import UserError
from toxsieve.text.encodings import Encodings
from toxsieve.text.languages import get_candidate_codes
from toxsieve.text.line_reader import read_lines
from toxsieve.validation.sampling import TextSample
from toxsieve.validation.validator import validate_text

_MIN_SET_SIZE = 20
"""Two batches of the minimum size."""


class SetLabel(NamedTuple):
    language: str
    origin: str


def parse_text_files(specs: Sequence[str]) -> list[tuple[SetLabel, Path]]:
    """Parse values of the form LANGUAGE:ORIGIN:FILE. An unambiguous LANGUAGE becomes its Flores-200 code."""
    files = []
    for spec in specs:
        language, origin, path = map(str.strip, spec.split(":", 2))
        codes = set(get_candidate_codes(language))
        label = SetLabel(codes.pop() if len(codes) == 1 else language, origin)
        files.append((label, Path(path).expanduser()))
    return files


def read_text_sets(specs: Sequence[str], encoding: Encodings, validate: bool) -> dict[SetLabel, list[str]]:
    """Read the files of `specs`, and concatenate those with the same label."""
    sets: dict[SetLabel, list[str]] = {}
    for label, path in parse_text_files(specs):
        lines = read_lines(path, encoding)
        if validate:
            validate_text(TextSample.from_lines(path, label.language, lines))
        sets.setdefault(label, []).extend(lines)
    return sets


def extract_corpus_sets(audit: CorpusAudit) -> dict[SetLabel, list[str]]:
    """Split each side of the sampled `ok` pairs into original and translated text. Small sets are omitted."""
    pairs, sets = audit.scan.pairs[audit.scan.in_uniform_sample & ~audit.is_flagged], {}
    pairs = pairs[pairs["origin"] != Origin.UNKNOWN]
    for lang, side, origin in zip(audit.direction, ("src", "tgt"), (Origin.SRC, Origin.TGT), strict=True):
        sets[SetLabel(lang, "original")] = pairs[side][pairs["origin"] == origin].tolist()
        sets[SetLabel(lang, "translated")] = pairs[side][pairs["origin"] != origin].tolist()
    return {label: lines for label, lines in sets.items() if len(set(lines)) >= _MIN_SET_SIZE}


def sample_batches(
    sets: Mapping[SetLabel, Sequence[str]], settings: TranslationeseSettings, seed: int
) -> dict[SetLabel, list[list[str]]]:
    """Sample the same number of equal-sized batches of distinct sentences from each set.

    The trace increases with the batch size and decreases with duplicates, so both are controlled.

    Raises:
        UserError: There are fewer than two sets, or one is too small.
    """
    if len(sets) < 2:
        raise UserError(
            "The translationese comparison needs two or more sets. Set translationese.texts="
            "[de:original:a.txt,de:translated:b.txt], or use a corpus that records its original sides."
        )
    distinct = {label: sorted({line.strip() for line in lines} - {""}) for label, lines in sets.items()}
    smallest = min(distinct, key=lambda label: len(distinct[label]))
    if (set_size := len(distinct[smallest])) < _MIN_SET_SIZE:
        name = ":".join(smallest)
        raise UserError(f"The set {name} has {set_size} distinct sentences. Expected >= {_MIN_SET_SIZE}.")
    batch_size = min(settings.batch, set_size // 2)
    count = min(settings.batches, set_size // batch_size)
    samples = {label: random.Random(seed).sample(distinct[label], batch_size * count) for label in distinct}
    return {label: [lines[start::count] for start in range(count)] for label, lines in samples.items()}
