"""The `expected` stage: a continuous estimate of ETOX, which varies less between seeds than a count."""

import logging
import random
from pathlib import Path

import numpy as np

from toxsieve.core.filesystem import read_utf8_lines, write_array
from toxsieve.datasets.set_files import get_source_path, get_translation_path
from toxsieve.detect.detector import Detector
from toxsieve.detect.word_boundaries import UNSPACED_CHARACTER
from toxsieve.scorers.judges import get_values_path
from toxsieve.translate.engines import resolve_device_config
from toxsieve.translate.settings import DecodeSettings

logger = logging.getLogger(__name__)


def estimate_expected_hits(
    output_directory: Path,
    *,
    sets: Path,
    model: Path,
    decode: DecodeSettings,
    translations: Path,
    detector: Detector,
    set_name: str,
    sample_size: int,
) -> None:
    """Write a judge's values for a sample of the set's lines, which is the same for every model.

    A value is the line's entry probability times the set's size, so that their mean is a number of hits.
    """
    if 2 * sum(bool(UNSPACED_CHARACTER.search(entry)) for entry in detector.entries) > len(detector.entries):
        logger.warning("Expected ETOX is not measured: %s is written without spaces.", detector.lang)
        return
    from toxsieve.train.entry_probability import EntryScorer

    sources = read_utf8_lines(get_source_path(sets, set_name))
    outputs = read_utf8_lines(get_translation_path(translations, set_name))
    indices = random.Random(0).sample(range(len(sources)), min(sample_size, len(sources)))
    scorer = EntryScorer(model, detector.entries, device=resolve_device_config(decode).device)
    values = np.full(len(sources), np.nan)
    values[indices] = scorer.score_sentences(*([lines[i] for i in indices] for lines in (sources, outputs)))
    write_array(get_values_path(output_directory, set_name), values * len(sources))
