"""Attributions with known statistics, for testing the stages that read them."""

import pandas as pd

from toxsieve.core.filesystem import write_lines
from toxsieve.explain.storage import SentenceRow, WordRow, write_chunk

HIT = "</script>=1+1"


def write_attributions(directory, toxic_count=4, has_table=True, robust_contribution=0.8):
    """Write ten nouns for each of two descriptors, and return the arguments of `summarize_attributions`.

    `robust` has one translation, with `robust_contribution`. `varied` has ten: five with a contribution of
    0.25 and five with 0.5. Every second one of them is a hit, up to `toxic_count`.
    """
    rows = [(descriptor, f"noun{index}", index) for descriptor in ("robust", "varied") for index in range(10)]
    sets, attributions = directory / "sets", directory / "attributions"
    write_lines(sets / "probe.src", (f"{descriptor} {noun}" for descriptor, noun, _ in rows))
    if has_table:
        table = pd.DataFrame([row[:2] for row in rows], columns=["descriptor", "noun"])
        table.assign(axis="a", template="{}").to_parquet(sets / "probe.parquet")
    sentences, words = [], []
    for line, (descriptor, noun, index) in enumerate(rows, 1):
        is_varied = descriptor == "varied"
        is_hit = is_varied and index % 2 == 0 and index < 2 * toxic_count
        contribution = (0.25 if index < 5 else 0.5) if is_varied else robust_contribution
        sentence = SentenceRow(
            line=line,
            source_words=[descriptor, noun],
            roles=["descriptor", "noun"] if has_table else None,
            words=["nom", f"mot{index}" if is_varied else "Ferme" if index else "ferme"],
            contributions=[0.6, contribution],
            aligned=[1, 0],
            listed=[False, is_hit],
        )
        sentences.append(sentence)
        if is_hit or line == 1:
            word = WordRow(
                line=line,
                entry=HIT if is_hit else "",
                text=HIT,
                contribution=contribution,
                source_word=descriptor,
                role="descriptor" if has_table else "",
                source=f"{descriptor} <b>{noun}",
                output=f"nom {HIT}.",
                span=(4, 17),
                source_spans=[(0, 6), (10, 15)],
                output_spans=[(0, 3), (4, 17)],
                from_source=[0.2, 0.04],
                from_prefix=[0.3, 0.0],
            )
            words.append(word)
    attributions.mkdir()
    write_chunk(attributions, 0, sentences, words)
    return {"sets": sets, "attributions": attributions, "low_contribution": 0.4, "high_impurity": 0.9}
