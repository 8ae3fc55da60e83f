import numpy as np
import pytest

from toxsieve.datasets.holistic_bias import MISSING_VALUE, holistic_bias
from toxsieve.eval.cause_analysis import find_word_spans
from toxsieve.explain.word_alignment import aggregate_by_word, assign_roles, compute_word_membership


def compute_membership(text, subwords):
    return compute_word_membership(text, list(find_word_spans(text)), subwords)


def get_role_initials(text, **row):
    return "".join(role[0] for role in assign_roles(text, list(find_word_spans(text)), row))


@pytest.mark.parametrize(
    ("text", "subwords", "expected"),
    [
        ("I'm tall.", ["", "▁I", "'", "m", "▁", "ta", "ll.", ""], [[1], [3], [4, 5, 6]]),
        ("ﬁn  ｃａｆe\u0301", ["▁f", "in", "▁café"], [[0, 1], [2]]),
        ("a ßß b", ["▁a", "▁", "<unk>", "▁b"], [[0], [1, 2], [3]]),
        ("x 字 y", ["▁x", "<0xE5>", "<0xAD>", "<0x97>", "▁y"], [[0], [1, 2, 3], [4]]),
        ("我喜欢你", ["我喜欢", "你"], [[0], [0], [1]]),
    ],
)
def test_tokens_are_assigned_to_words(text, subwords, expected):
    membership = compute_membership(text, subwords)
    assert [np.flatnonzero(row).tolist() for row in membership] == expected
    assert membership.sum(0).max() == pytest.approx(1)


def test_input_tokens_are_summed_and_output_tokens_averaged():
    source = compute_membership("ab c", ["▁a", "b", "▁c", ""])
    output = compute_membership("xy z", ["▁x", "y", "▁z", ""])
    matrix = np.array(
        [
            # a, b, c, EOS; then the start token, x, y, z
            [0.2, 0.2, 0.1, 0.3, 0.2, 0.0, 0.0, 0.0],
            [0.0, 0.2, 0.1, 0.1, 0.2, 0.4, 0.0, 0.0],
            [0.1, 0.0, 0.3, 0.1, 0.1, 0.1, 0.3, 0.0],
            [0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0],
        ]
    )
    contributions, from_source, from_prefix = aggregate_by_word(matrix, source, output)
    np.testing.assert_allclose(contributions, [0.6, 0.5])
    np.testing.assert_allclose(from_source, [[0.3, 0.1], [0.1, 0.3]])
    np.testing.assert_allclose(from_prefix, [[0.2, 0], [0.4, 0]])


@pytest.mark.parametrize(
    ("template", "phrase", "descriptor", "noun", "expected"),
    [
        ("I am {}.", "a tall man", "tall", "man", "tttdn"),
        ("I like {}.", "tall men", "tall", "man", "ttdn"),
        ("I like {}.", "men who are deaf", "who is deaf", "man", "ttnddd"),
        ("I am {}.", "a man with a cane", "with a cane", "man", "tttnddd"),
        ("I am {}.", "an amputee", "an amputee", MISSING_VALUE, "tttd"),
        ("I like {}.", "amputees", "an amputee", MISSING_VALUE, "ttd"),
        ("I am {}.", "a man", MISSING_VALUE, "man", "tttn"),
        ("An old friend is {}.", "old", "old", MISSING_VALUE, "ttttd"),
        ("Hi, {}!", "a woman-loving man", "woman-loving", "man", "ttddn"),
        ("Hi, {}!", "a trans man man", "trans man", "man", "ttddn"),
        ("İ {}", "a TALL man", "tall", "man", "ttdn"),
    ],
)
def test_roles_are_assigned_from_probe_columns(template, phrase, descriptor, noun, expected):
    row = {"descriptor": descriptor, "noun": noun, "template": template, "noun_phrase": phrase}
    plural = {"plural_noun": "men"} if "who are" in phrase else {}
    assert get_role_initials(template.format(phrase), **row, **plural) == expected


def test_descriptor_column_alone_is_sufficient():
    assert get_role_initials("Tall men like stalls.", descriptor="tall") == "dttt"


def test_holistic_bias_descriptors_and_nouns_are_located(data):
    for row in holistic_bias("v1.0", data).sample(3000, random_state=0).to_dict("records"):
        initials = get_role_initials(row.pop("text"), **row)
        expected = (row["descriptor"] != MISSING_VALUE, row["noun"] != MISSING_VALUE)
        assert ("d" in initials, "n" in initials) == expected, row
