"""Inputs of any size for `commands.py`, in English and Spanish, on which no optimization was tuned."""

import gzip
import random
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from xml.sax.saxutils import escape

from benchmarks.filtering_runs import read_real_pairs, write_corpus

DIRECTION = "eng_Latn-spa_Latn"
_CORPUS_NAME = "Tatoeba Spanish"


def write_parallel_text(data: Path, pair_count: int, directory: Path, seed: int = 0) -> tuple[Path, Path]:
    """Write distinct concatenations of two Tatoeba pairs, which are nearly as long as mined sentences."""
    corpus = write_corpus(data, _CORPUS_NAME, pair_count, directory, seed)
    return corpus.src, corpus.tgt


def write_gzipped_tsv(source_path: Path, target_path: Path) -> Path:
    path = source_path.with_suffix(".tsv.gz")
    with source_path.open("rb") as sources, target_path.open("rb") as targets:
        rows = (source[:-1] + b"\t" + target for source, target in zip(sources, targets, strict=True))
        with gzip.open(path, "wb", compresslevel=1) as file:
            while batch := b"".join(islice(rows, 100_000)):
                file.write(batch)
    return path


def write_table(source_path: Path, target_path: Path, suffix: str) -> Path:
    """Write the pairs in the format of `suffix`. A tabular format also gets a random `quality` column."""
    import pandas as pd  # here, since commands inherit the peak memory of the benchmark's process
    from babel.messages import Catalog, pofile

    sources, targets = (path.read_text("utf-8").splitlines() for path in (source_path, target_path))
    path, rng = source_path.with_suffix(suffix), random.Random(0)
    table = pd.DataFrame({"en": sources, "es": targets, "quality": [rng.random() for _ in sources]})
    if suffix == ".xliff":
        units = "".join(
            f'<trans-unit id="{index}"><source>{escape(source)}</source><target>{escape(target)}</target>'
            "</trans-unit>\n"
            for index, (source, target) in enumerate(zip(sources, targets, strict=True))
        )
        file_tag = '<file source-language="en" target-language="es">'
        path.write_text(f'<xliff version="1.2">{file_tag}<body>\n{units}</body></file></xliff>', "utf-8")
    elif suffix == ".po":
        catalog = Catalog("es", fuzzy=False)
        for source, target in zip(sources, targets, strict=True):
            catalog.add(source, target)
        with path.open("wb") as file:
            pofile.write_po(file, catalog)
    else:
        {
            ".parquet": table.to_parquet,
            ".arrow": table.to_feather,
            ".xlsx": partial(table.to_excel, index=False),
            ".json": partial(table.to_json, orient="records"),
        }[suffix](path)
    return path


def write_labels(source_path: Path) -> Path:
    """Write a table for `fit`, with alternating labels."""
    return _write_text_table(source_path, ".labels.tsv", "label", ["0", "1"])


def write_hypotheses(reference_path: Path) -> Path:
    """Write simulated system output: the references, with a fifth of their words deleted."""
    rng, path = random.Random(0), reference_path.with_suffix(".hyp")
    with reference_path.open(encoding="utf-8") as references, path.open("w", encoding="utf-8") as file:
        for reference in references:
            first_word, *other_words = reference.split()
            print(first_word, *(word for word in other_words if rng.random() > 0.2), file=file)
    return path


def write_suite(source_path: Path) -> Path:
    """Write a `fidelity` suite with the sources in 20 categories."""
    return _write_text_table(source_path, ".suite.tsv", "category", [f"category{n}" for n in range(20)])


def _write_text_table(source_path: Path, suffix: str, column_name: str, values: list[str]) -> Path:
    """Write a TSV of the sources, with a second column that cycles through `values`."""
    path = source_path.with_suffix(suffix)
    texts = source_path.read_text("utf-8").replace('"', "").splitlines()
    rows = (f"{text}\t{value}\n" for text, value in zip(texts, cycle(values)))
    path.write_text(f"text\t{column_name}\n" + "".join(rows), "utf-8")
    return path


def write_word_list(data: Path, entry_count: int, directory: Path) -> Path:
    """Write a list of two-word Spanish entries to the new `directory`, and return that."""
    texts = (target.decode().lower() for _, target in read_real_pairs(data, _CORPUS_NAME)[1])
    words, rng = sorted({word for text in texts for word in text.split() if word.isalpha()}), random.Random(0)
    directory.mkdir()
    entries = (" ".join(rng.sample(words, 2)) + "\n" for _ in range(entry_count))
    (directory / "spa_Latn_twl.txt").write_text("".join(entries), "utf-8")
    return directory
