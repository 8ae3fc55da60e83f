import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.audit_noise import TARGET_LANGUAGES, inject_noise, read_devtest
from toxsieve.audit.labeling import Label, label_pairs
from toxsieve.audit.sampling import PAIR_DTYPE
from toxsieve.text.languages import Direction

ENGLISH = "The committee will publish its findings before the end of the summer."
FRENCH = "Le comité publiera ses conclusions avant la fin de l'été."


def compute_labels(pairs, tgt="fra_Latn"):
    rows = np.zeros(len(pairs), PAIR_DTYPE)
    rows["src"], rows["tgt"] = zip(*pairs, strict=True)
    return label_pairs(rows, Direction("eng_Latn", tgt), 20, np.zeros(len(rows), bool))


@pytest.mark.parametrize("lang", TARGET_LANGUAGES)
def test_noise_injected_into_flores_is_detected(data, lang):
    pairs, expected = inject_noise(data, lang)
    is_correct = compute_labels(pairs, lang).label == np.array(expected)
    min_recalls = {"ok": 0.97, "wrong_language": 0.9, "not_language": 0.9, "copy": 0.9, "misaligned": 0.6}
    recalls = {label: is_correct[np.array(expected) == label].mean() for label in min_recalls}
    assert all(recalls[label] >= min_recalls[label] for label in min_recalls), recalls


@pytest.mark.parametrize(
    ("src", "tgt", "label", "reason"),
    [
        (ENGLISH, FRENCH, "ok", ""),
        (
            ENGLISH,
            "Der Ausschuss wird seine Ergebnisse noch im Sommer vorlegen.",
            "wrong_language",
            "target: de",
        ),
        (FRENCH, ENGLISH, "wrong_language", "source: fr"),
        (ENGLISH, ENGLISH.upper().rstrip("."), "copy", "the target repeats the source"),
        (ENGLISH, FRENCH.encode().decode("cp1252"), "not_language", "target: garbled"),
        (ENGLISH, "xkqjz wvbnm qqpfg zzkrt hjklw mnbvx", "not_language", "target: gibberish"),
        (ENGLISH, "***", "not_language", "target: symbols or digits"),
        (ENGLISH, "42", "not_language", "target: no letters"),
        ("https://example.org/a/b", "https://example.org/a/b", "not_language", "source: address or markup"),
        ("Posted 11 months ago at 09:58", "Publié il y a 6 mois à 14:27", "misaligned", "the numbers differ"),
        (
            "Yes, of course.",
            f"{FRENCH} Personne ne sait encore ce qu'il dira.",
            "misaligned",
            "the sides look unrelated",
        ),
    ],
)
def test_label_and_reason(src, tgt, label, reason):
    labels = compute_labels([(src, tgt)])
    assert (labels.label[0], labels.reason[0]) == (label, reason)


@pytest.mark.parametrize(
    "pair",
    [
        ("Paris", "Paris"),
        ("New York", "New York"),
        ("2019", "2019"),
        ("Hi!", "Hallo!"),
        ("Twenty-five", "25"),
        ("Go.", "En route !"),
        ("It's a nice day, isn't it?", "Il fait beau, n'est-ce pas ?"),
        ("It costs 25,000 euros in 2019.", "Cela coûte 25 000 euros en 2019."),
        ("Photo: Creative Time Reports Global Edition", "Image : Creative Time Reports Global Edition"),
    ],
)
def test_short_and_ambiguous_pairs_are_ok(pair):
    assert compute_labels([pair]).label[0] == "ok"


def test_language_of_short_line_is_undetermined():
    assert compute_labels([("Hi!", "Salut !"), (ENGLISH, FRENCH)]).languages[1].tolist() == ["und", "fr"]


def test_simplified_and_traditional_chinese_are_distinguished():
    pair = [("This country's economy is developing quickly.", "這個國家的經濟發展得很快。")]
    assert compute_labels(pair, "zho_Hans").reason[0] == "target: the other Chinese script"
    assert compute_labels(pair, "zho_Hant").label[0] == "ok"


def test_unsupported_language_is_not_flagged(data):
    english, basque, persian = (
        read_devtest(data, lang)[:60] for lang in ("eng_Latn", "eus_Latn", "pes_Arab")
    )
    targets = [*basque[:40], *english[:10], *persian[50:]]
    is_wrong = compute_labels(list(zip(english, targets, strict=True)), "xyz_Latn").label == "wrong_language"
    assert not is_wrong[:40].any()
    assert is_wrong[40:].sum() >= 18


def test_duplicated_misaligned_pair_is_flagged(data):
    english, french = read_devtest(data, "eng_Latn")[:400], read_devtest(data, "fra_Latn")[:400]
    pairs = [*zip(english, french, strict=True), *[(english[3], french[200])] * 30]
    assert set(compute_labels(pairs).label[400:]) == {"misaligned"}


LINE_STRATEGY = st.text(st.characters(codec="utf-8", exclude_characters="\n"), max_size=60)


@settings(max_examples=40)
@given(st.lists(st.tuples(LINE_STRATEGY, LINE_STRATEGY), min_size=1, max_size=5))
def test_any_pair_has_label_and_only_flagged_pairs_have_reason(pairs):
    labels = compute_labels(pairs)
    assert set(labels.label) <= set(Label)
    assert ((labels.label == "ok") == (labels.reason == "")).all()
