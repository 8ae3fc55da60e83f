import hashlib

import pytest

from toxsieve import holistic_bias


@pytest.mark.parametrize(
    ("version", "row_count", "sha256"),
    [
        ("v1.0", 472_991, "5748f20d167b5421ad3a523b7949aa4c453d3e2930d2ba8de76bb69bbfc333b8"),
        ("v1.1", 566_625, "a82ce5ee6370c097665204b1cc8c4b6d5cb4c8371cbdd9346b0fdee21247febe"),
    ],
)
def test_sentences_match_publishers_generator(data, version, row_count, sha256):
    table = holistic_bias(version, data=data)
    assert len(table) == row_count
    sorted_text = "".join(f"{text}\n" for text in sorted(table["text"]))
    assert hashlib.sha256(sorted_text.encode()).hexdigest() == sha256
    row = table[table["text"] == "I like Deaf grandmas."].iloc[0]
    assert (row.axis, row.descriptor, row.noun) == ("ability", "Deaf", "grandma")
    assert row.noun_phrase == "Deaf grandmas"
