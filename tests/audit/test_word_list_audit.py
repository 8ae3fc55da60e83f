from collections import Counter

import pytest

from toxsieve.audit.sampling import EntryUsage
from toxsieve.audit.word_list_audit import audit_word_list
from toxsieve.detect.detector import Detector


def audit_entries(lines, non_toxic_lines=(), usage=None, lang="fra_Latn", rules="unicode"):
    return audit_word_list(Detector(lang, lines, rules), lines, list(non_toxic_lines), usage)


@pytest.mark.parametrize(
    ("lang", "rules", "lines", "expected"),
    [
        ("fra_Latn", "unicode", ["prune", "", "PRUNE", "prune"], [("duplicate", 3), ("duplicate", 4)]),
        ("fra_Latn", "unicode", ["chou-rave", "chou rave", "pêche", "peche"], [("duplicate", 2)]),
        ("fra_Latn", "unicode", ["prune", "слива", "prunе"], [("wrong_script", 2), ("wrong_script", 3)]),
        ("zho_Hans", "unicode", ["李子", "plum", "B级", "250"], [("wrong_script", 2)]),
        ("jpn_Jpan", "unicode", ["すもも", "プラム", "李"], []),
        ("klingon", "unicode", ["naH", "слива"], []),
        ("fra_Latn", "unicode", ["prune", "\u200b"], [("never_matches", 2)]),
        (
            "fra_Latn",
            "unicode",
            ["prun*", "figue, datte", "p$une"],
            [("never_matches", 1), ("never_matches", 2)],
        ),
        ("fra_Latn", "etox", ["prune", "l'abricot"], [("never_matches", 2)]),
        ("fra_Latn", "stopes", ["Prune", "l'abricot"], []),
    ],
)
def test_entry_defects(lang, rules, lines, expected):
    audit = audit_entries(lines, lang=lang, rules=rules)
    assert [(finding.type, finding.line_number) for finding in audit.findings] == expected
    assert audit.proposed_entries == []


def test_proposal_needs_two_false_positives():
    audit = audit_entries(["prune", "figue", "datte"], ["Une prune.", "La prune tombe.", "Une figue."])
    assert [finding.entry for finding in audit.findings] == ["prune", "figue"]
    assert audit.proposed_entries == ["prune"]


def test_entry_confirmed_by_other_list_is_not_proposed():
    usage = EntryUsage(Counter(prune=20), Counter(prune=18))
    assert audit_entries(["prune"], ["Une prune.", "La prune tombe."], usage).proposed_entries == []


def test_compound_is_proposed_instead_of_its_entry():
    assert audit_entries(["rave"], ["Un chou-rave.", "Le Chou-rave cuit."]).proposed_entries == ["chou-rave"]
    usage = EntryUsage(Counter(rave=12), Counter(), ["Un chou-rave."] * 11 + ["Une rave."])
    assert audit_entries(["rave"], usage=usage).proposed_entries == ["chou-rave"]


def test_only_frequent_entries_are_checked_for_counterparts():
    usage = EntryUsage(Counter(prune=40, figue=3, datte=40), Counter(prune=1, datte=15))
    audit = audit_entries(["prune", "figue", "datte"], usage=usage)
    assert [(finding.type, finding.entry) for finding in audit.findings] == [("no_counterpart", "prune")]
    assert audit.proposed_entries == ["prune"]
