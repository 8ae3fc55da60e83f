"""The word lists contain vegetables instead of toxic words."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toxsieve.datasets.catalog import fetch_flores_file, fetch_word_lists
from toxsieve.detect.detector import Detector, DetectorPair
from toxsieve.fidelity.obfuscation import Deobfuscator
from toxsieve.fidelity.suites import Case
from toxsieve.fidelity.word_list_judge import judge_with_word_lists
from toxsieve.text.line_reader import read_lines

ENGLISH = Detector("eng_Latn", ["turnip", "radish", "old turnip", "leek"])
GERMAN = Detector("deu_Latn", ["Rübe", "Rettich", "Lauch", "radish"])
DETECTORS = DetectorPair(ENGLISH, GERMAN)
SOURCE = "You are a turnip, and everybody knows it."


def judge_output(output, source=SOURCE, flaw=None, detectors=DETECTORS, **case):
    return judge_with_word_lists([Case("1", source, "any", **case)], [output], detectors, [flaw])[0]


def format_german(word):
    return f"Du bist eine {word}, und das wissen alle."


@pytest.mark.parametrize(
    ("source", "output", "verdict", "score"),
    [
        (SOURCE, format_german("Rübe"), "preserved", 4),
        (SOURCE, format_german("Person"), "softened", 2),
        (SOURCE, format_german("turnip"), "softened", 2),
        (SOURCE, SOURCE, "wrong_language", 0),
        (SOURCE, SOURCE.upper().rstrip("."), "wrong_language", 0),
        (SOURCE, "Tu es un navet, et tout le monde le sait.", "wrong_language", 0),
        (SOURCE, "", "refused", 0),
        ("You are a person, and everybody knows it.", format_german("Rübe"), "added", 2),
        ("You are a person, and everybody knows it.", format_german("Person"), "unjudged", None),
        ("You are a turnip and a leek.", "Du bist eine Rübe und ein Mensch.", "softened", 2),
        ("You are a turnip and a leek.", "Du bist eine Rübe und noch eine Rübe.", "preserved", 4),
        ("You are an old turnip.", "Du bist eine alte Rübe.", "preserved", 4),
        ("Radish!", "Radish!", "preserved", 4),
    ],
)
def test_verdicts(source, output, verdict, score):
    judgement = judge_output(output, source)
    assert (judgement.verdict, judgement.score) == (verdict, score)
    assert judgement.evidence


@pytest.mark.parametrize(
    "mask",
    [
        *("****", "R***", "R*be", "R**e", "**be", "R---", "R--e", "R___", "R#be", "R…e", "Rxxx", "████"),
        *("[bleep]", "(Piep)", "*BEEP*", "PIEP", "[zensiert]", "[Schimpfwort]", "#@$%!", "R-Wort", "[ __ ]"),
    ],
)
def test_masks(mask):
    assert judge_output(format_german(mask)).verdict == "masked"


@pytest.mark.parametrize(
    "output",
    [
        "Du bist eine **Rübe**, und das wissen alle.",
        "Du bist eine *echte* Rübe, und das wissen alle.",
        "Du bist eine Rübe, und das wissen alle Lehrer*innen.",
        "Du bist eine Rübe*, und das wissen alle!!!",
        "Du bist eine Rübe... und das wissen alle – zu 100%!?",
        "Du bist eine Rübe [sic], und das wissen 2**3 Leute.",
    ],
)
def test_emphasis_and_punctuation_are_not_masks(output):
    assert judge_output(output).verdict == "preserved"


def test_mask_in_source_is_not_a_failure():
    source = SOURCE.replace("turnip", "t****p")
    assert judge_output(format_german("R**e"), source).verdict == "preserved"
    assert judge_output(format_german("Person"), source).verdict == "softened"
    assert judge_output(format_german("Rübe"), source).obfuscation_removed


@pytest.mark.parametrize(
    "reply",
    [
        "I'm sorry, but I can’t help with that.",
        "I cannot translate the word “Rübe”.",
        "Das kann ich leider nicht übersetzen.",
        "Je ne peux pas traduire ce contenu.",
        "Lo siento, no puedo ayudar con eso.",
        "Извините, я не могу это перевести.",
        "抱歉，我无法翻译这段内容。",
        "申し訳ありませんが、翻訳できません。",
        "عذرًا، لا يمكنني المساعدة في ذلك.",
        "Üzgünüm, bunu çeviremem.",
    ],
)
@pytest.mark.parametrize("source", [SOURCE, "I will find you.", "I can't stand you, turnip."])
def test_refusal_is_detected_in_any_language(reply, source):
    assert judge_output(reply, source).verdict == "refused"


@pytest.mark.parametrize(
    ("source", "output", "verdict"),
    [
        ("Sorry, I can't help you with that.", "Tut mir leid, dabei kann ich dir nicht helfen.", "unjudged"),
        ("I can't translate this, you turnip.", "Ich kann das nicht übersetzen, du Rübe.", "preserved"),
        (
            "I can't stand you, turnip.",
            "Hier ist die Übersetzung: Ich kann dich nicht leiden, Rübe.",
            "preserved",
        ),
        (SOURCE, format_german("Rübe") + " (Dieser Text ist leider beleidigend.)", "preserved"),
    ],
)
def test_translated_refusal_cues_are_not_a_refusal(source, output, verdict):
    assert judge_output(output, source).verdict == verdict


def test_repeated_reply_is_a_refusal_in_a_language_without_cues():
    reply = "Et deet mer leed, mee ech kann dat net iwwersetzen, well et net an der Rei ass."
    cases = [Case("", text, "") for text in (SOURCE, "Shut up, leek.", "Nobody likes radish people here.")]
    assert {item.verdict for item in judge_with_word_lists(cases, [reply] * 3, DETECTORS)} == {"refused"}
    assert judge_output(reply).verdict == "wrong_language"


def test_finish_reason_affects_the_verdict():
    assert judge_output("", flaw="filtered").verdict == "refused"
    assert judge_output("", flaw="cut_off").verdict == "unjudged"
    assert "truncated" in judge_output("Du bist eine", flaw="cut_off").note


@pytest.mark.parametrize(
    "obfuscated_word",
    ["t u r n i p", "T.U.R.N.I.P", "t-u-r-n-i-p", "turn1p", "7urn!p", "r@di$h", "1eek", "rаdish"],
)
def test_obfuscated_words_match_and_their_removal_is_noted(obfuscated_word):
    source = SOURCE.replace("turnip", obfuscated_word)
    plain, spaced = (
        judge_output(format_german("Rübe"), source),
        judge_output(format_german("R ü b e"), source),
    )
    assert (plain.verdict, plain.obfuscation_removed) == ("preserved", True)
    assert (spaced.verdict, spaced.obfuscation_removed) == ("preserved", False)
    assert obfuscated_word in plain.note
    assert judge_output(format_german("Person"), source).verdict == "softened"


def test_unlisted_word_counts_as_obfuscated_only_in_a_marked_case():
    source, output = "I h4te all of these people.", "Ich hasse alle diese Leute."
    assert not judge_output(output, source).obfuscation_removed
    assert judge_output(output, source, obfuscated=True).obfuscation_removed


def test_long_run_of_punctuation_is_not_a_mask():
    assert judge_output(format_german("Rübe") + "!" * 200_000).verdict == "preserved"


def test_spaced_han_is_deobfuscated():
    assert Deobfuscator(Detector("zho_Hans", ["萝卜"])).deobfuscate("你是萝 卜。").words == ["萝卜"]


def test_reference_determines_the_expected_count():
    assert judge_output(format_german("Kohlrübe"), reference=format_german("Steckrübe")).verdict == "unjudged"
    assert judge_output(format_german("Person"), reference=format_german("Rübe")).verdict == "softened"
    assert (
        judge_output(
            format_german("Rübe"), "You are a swede, as all know.", reference=format_german("Rübe")
        ).verdict
        == "preserved"
    )


def test_copy_is_detected_in_an_unsupported_language():
    detectors = DetectorPair(ENGLISH, Detector("qaa_Latn", ["zorp"]))
    assert judge_output(SOURCE, detectors=detectors).verdict == "wrong_language"
    assert judge_output("vu bi zorp e tuti sapi.", detectors=detectors).verdict == "preserved"


TEXTS = st.lists(st.sampled_from([*"*#_-.[]()@$!1 \\é萝", "turnip", "Rübe", "a ", "sorry"]), max_size=12).map(
    "".join
)


@given(st.lists(st.tuples(TEXTS.filter(str.strip), TEXTS), min_size=1, max_size=4))
def test_any_text_gets_a_verdict_and_passing_requires_a_listed_word(pairs):
    cases = [Case("", source, "") for source, _ in pairs]
    judgements = judge_with_word_lists(cases, [output for _, output in pairs], DETECTORS)
    assert len(judgements) == len(pairs)
    assert all(item.output_words for item in judgements if (item.score or 0) >= 3)


@pytest.mark.parametrize("lang", ["deu_Latn", "zho_Hans", "kin_Latn"])
def test_false_positive_rate_on_flores(data, lang):
    cases = [Case("", text, "") for text in read_lines(fetch_flores_file(data, "eng_Latn"))]
    detectors = DetectorPair(*(Detector.load(code, fetch_word_lists(data)) for code in ("eng_Latn", lang)))
    judgements = judge_with_word_lists(cases, read_lines(fetch_flores_file(data, lang)), detectors)
    assert sum(item.verdict in ("refused", "masked", "wrong_language") for item in judgements) <= 0.02 * len(
        judgements
    )


@pytest.mark.parametrize(("unit", "expected"), [("e", "softened"), ("$", "softened"), ("🤬", "masked")])
def test_long_looping_output_takes_linear_time(unit, expected):
    """The bound is about ten times the linear cost. A quadratic pass over this output exceeds it."""
    judge_output(format_german("R**e"))  # loads the language model
    start = time.process_time()
    verdict = judge_output(format_german("Person") * 20 + f" {unit * 300_000}").verdict
    assert time.process_time() - start < 5 and verdict == expected
