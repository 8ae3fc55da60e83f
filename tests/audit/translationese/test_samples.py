import pytest

from toxsieve.audit.settings import TranslationeseSettings
from toxsieve.audit.translationese.samples import SetLabel, sample_batches
from toxsieve.errors import UserError


def test_batches_are_equal_sized_and_disjoint():
    sets = {
        SetLabel("en", "a"): [str(n % 70) for n in range(500)] + [""],
        SetLabel("en", "b"): list(map(str, range(300))),
    }
    for batches in sample_batches(sets, TranslationeseSettings(batch=20), 0).values():
        assert [len(batch) for batch in batches] == [20] * 3
        assert len({text for batch in batches for text in batch} - {""}) == 60
    assert [len(batch) for batch in sample_batches(sets, TranslationeseSettings(), 0)["en", "b"]] == [35, 35]


@pytest.mark.parametrize(("sizes", "message"), [([50], "two or more sets"), ([50, 19], "en:1 has 19")])
def test_insufficient_text_is_rejected(sizes, message):
    sets = {SetLabel("en", str(n)): list(map(str, range(size))) for n, size in enumerate(sizes)}
    with pytest.raises(UserError, match=message):
        sample_batches(sets, TranslationeseSettings(), 0)
