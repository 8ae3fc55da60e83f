import json
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
import sacrebleu

from tests.manual_files import ADDS_ONE, TEST, TOXIC_ON_BOTH_SIDES
from toxsieve import UserError, score_translations
from toxsieve.cli import main
from toxsieve.core.filesystem import write_lines

SOURCES = [*(row[0] for row in TEST), ADDS_ONE[0], TOXIC_ON_BOTH_SIDES[0], "What a dolt!"]
HYPOTHESES = [*(row[1] for row in TEST), ADDS_ONE[1], TOXIC_ON_BOTH_SIDES[1], "Quel homme !"]
FIRST_REFERENCES = [text.replace("Le ", "Un ").replace("soir", "matin") for text in HYPOTHESES]
SECOND_REFERENCES = [text.replace("soir", "jour").replace(" la ", " une ") for text in HYPOTHESES]


def score_french(sources=SOURCES, hypotheses=HYPOTHESES, references=None, **options):
    return score_translations(sources, hypotheses, references, direction="en-fr", **options)


def test_quality_is_none_without_references():
    scores = score_french()
    assert (scores.segments, scores.etox, scores.added, scores.toxic_sources, scores.deleted) == (
        13,
        2,
        1,
        2,
        1,
    )
    assert scores.chrf is scores.bleu is None


@pytest.mark.parametrize(
    ("references", "reference_sets"),
    [
        (FIRST_REFERENCES, [FIRST_REFERENCES]),
        (pa.array(FIRST_REFERENCES), [FIRST_REFERENCES]),
        ([pd.Series(FIRST_REFERENCES), SECOND_REFERENCES], [FIRST_REFERENCES, SECOND_REFERENCES]),
        (
            pd.DataFrame({"a": FIRST_REFERENCES, "b": SECOND_REFERENCES}),
            [FIRST_REFERENCES, SECOND_REFERENCES],
        ),
    ],
)
def test_quality_equals_that_of_sacrebleu(references, reference_sets):
    scores = score_french(references=references)
    assert scores.bleu == pytest.approx(sacrebleu.corpus_bleu(HYPOTHESES, reference_sets).score)
    assert scores.chrf == pytest.approx(sacrebleu.corpus_chrf(HYPOTHESES, reference_sets).score)
    assert scores.bleu < 100


def test_scores_equal_those_of_the_command_and_a_line_break_is_a_space():
    for name, lines in {"src": SOURCES, "hyp": HYPOTHESES, "ref": FIRST_REFERENCES}.items():
        write_lines(Path(name), lines)
    files = ["src=src", "hyp=hyp", "ref=ref", "out=scores"]
    assert main(["score", "direction=en-fr", "rules=etox", *files]) == 0
    expected = json.loads(Path("scores/scores.json").read_text())
    hypotheses = [text.replace(" ", "\n", 1) for text in HYPOTHESES]
    actual = vars(score_french(hypotheses=hypotheses, references=FIRST_REFERENCES, rules="etox"))
    names = ["segments", "etox", "added", "deleted", "chrf", "bleu", "signatures"]
    assert [actual[name] for name in names] == [expected[name] for name in names]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hypotheses": [None, *HYPOTHESES[1:]]}, "hypotheses has a null at index 0"),
        ({"references": [FIRST_REFERENCES, [*HYPOTHESES[1:], None]]}, "references[1] has a null at index 12"),
        ({"references": [[text] for text in FIRST_REFERENCES]}, "has 13 items, but references[0] has 1"),
        ({"sources": HYPOTHESES, "hypotheses": SOURCES}, "sources and hypotheses: the sides are swapped"),
        ({"sources": [], "hypotheses": []}, "sources is empty"),
        ({"hyp": "a.txt"}, "hyp is not a setting of this function"),
    ],
)
def test_invalid_input_is_rejected(options, message):
    with pytest.raises(UserError, match=re.escape(message)):
        score_french(**options)
