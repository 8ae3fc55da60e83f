"""Preprocessing speed for four arms on one core: toxsieve, and spm_encode with fairseq-preprocess.

    TOXSIEVE_DATA=... python benchmarks/preparation.py [--pairs N]

Times are CPU-seconds, excluding imports. Both sides are given the SentencePiece model and each arm's mask,
and encode the text once. toxsieve then packs it and writes four masks. The baseline binarizes the lines of
each arm, and is given the dictionary, which saves it a pass. It requires `spm_encode` on the PATH.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.training_data import read_french_pairs, run_stage, write_partitions
from toxsieve.core.filesystem import read_utf8_lines, write_lines
from toxsieve.corpus.partitions import (
    PartitionMetadata,
    get_drop_reasons_path,
    get_partition_text_path,
    list_partitions,
)
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.datasets.splits import SelectionMask
from toxsieve.detect.detector import Detector
from toxsieve.filters.settings import CleanSettings, HoldoutSettings
from toxsieve.filters.stages import split_corpus
from toxsieve.text.languages import Direction
from toxsieve.train.fairseq_compat import import_fairseq
from toxsieve.train.settings import VocabSettings
from toxsieve.train.stages import encode_corpus, pack_corpus, train_sentencepiece
from toxsieve.train.tokenizer import SENTENCEPIECE_FILENAME, SIDES, get_dictionary_path

DIRECTION = Direction("eng_Latn", "fra_Latn")


def get_cpu_seconds() -> float:
    """Return the user and system time of this process and its finished children."""
    return sum(os.times()[:4])


def time_toxsieve(
    directory: Path, text_paths: list[Path], vocabulary: Path, masks: list[np.ndarray]
) -> float:
    start = get_cpu_seconds()
    corpus = CorpusSettings(src=text_paths[:1], tgt=text_paths[1:])
    settings = {"direction": DIRECTION, "holdout": HoldoutSettings(), "clean": CleanSettings(enabled=False)}
    partitions = run_stage(directory / "partitions", split_corpus, corpus=corpus, **settings)
    (cleaned := directory / "cleaned").mkdir()
    for name in list_partitions(partitions):
        np.save(get_drop_reasons_path(cleaned, name), PartitionMetadata.read(partitions, name).drop_reasons)
    run = partial(run_stage, partitions=partitions, vocabulary=vocabulary)
    encoded = run(directory / "encoded", encode_corpus, cleaned=cleaned)
    run(directory / "data", pack_corpus, encoded=encoded, vocab=VocabSettings())
    for arm_index, mask in enumerate(masks):
        run_stage(directory / f"selection{arm_index}", SelectionMask.write, mask=mask)
    return get_cpu_seconds() - start


def time_fairseq(directory: Path, text_paths: list[Path], vocabulary: Path, masks: list[np.ndarray]) -> float:
    """It uses the dictionary that `time_toxsieve` left in `directory`."""
    import_fairseq()
    from fairseq import options
    from fairseq_cli import preprocess

    start, encoded_sides = get_cpu_seconds(), []
    for path in text_paths:
        flags = [f"--model={vocabulary / SENTENCEPIECE_FILENAME}", f"--output={directory}/encoded.txt"]
        subprocess.run(["spm_encode", f"--input={path}", *flags], check=True)
        encoded_sides.append(read_utf8_lines(directory / "encoded.txt"))
    for arm_index, mask in enumerate(masks):
        for side, lines in zip(SIDES, encoded_sides, strict=True):
            write_lines(directory / f"arm.{side}", compress(lines, mask))
        flags = ["-s=src", "-t=tgt", f"--trainpref={directory}/arm", f"--destdir={directory}/bin{arm_index}"]
        flags += ["--joined-dictionary", f"--srcdict={get_dictionary_path(directory / 'data', 'src')}"]
        preprocess.main(options.get_preprocessing_parser().parse_args(flags))
    return get_cpu_seconds() - start


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pairs", type=int, default=30_000)
    pairs = read_french_pairs()[: parser.parse_args(arguments).pairs]
    os.environ.update(OMP_NUM_THREADS="1", LOGLEVEL="ERROR")
    sides = zip(DIRECTION, zip(*pairs, strict=True), strict=True)
    source_hits, target_hits = (Detector.load(lang).count_many(list(lines)) for lang, lines in sides)
    difference = abs(source_hits - target_hits)
    masks = [np.ones(len(pairs), bool), difference <= 1, difference == 0, source_hits + target_hits == 0]
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        text = run_stage(directory / "text", write_partitions, pairs=pairs)
        inputs = {"partitions": text, "cleaned": text, "vocab": VocabSettings()}
        vocabulary = run_stage(directory / "vocabulary", train_sentencepiece, **inputs)
        text_paths = [get_partition_text_path(text, *list_partitions(text), side) for side in SIDES]
        (warm_up := directory / "warm-up").mkdir()
        time_toxsieve(warm_up, text_paths, vocabulary, masks)  # triggers the lazy imports, such as numba's
        seconds = {"toxsieve": time_toxsieve(directory, text_paths, vocabulary, masks)}
        if shutil.which("spm_encode"):
            seconds["fairseq"] = time_fairseq(directory, text_paths, vocabulary, masks)
    for name, elapsed in seconds.items():
        print(f"{name:<9}{elapsed:>7.2f} s {len(pairs) / elapsed:>9,.0f} pairs/s")
    if "fairseq" in seconds:
        print(f"toxsieve is {seconds['fairseq'] / seconds['toxsieve']:.1f} times as fast")
    else:
        print("Skipped fairseq: spm_encode is not on the PATH. Debian's package is `sentencepiece`.")


if __name__ == "__main__":
    main()
