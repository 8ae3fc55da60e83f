from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toxsieve.corpus.blocks import DropReason
from toxsieve.errors import UserError
from toxsieve.filters.arms import BUILT_IN_ARMS, describe_arm, resolve_arm
from toxsieve.filters.selection import PairBatch, apply_arm
from toxsieve.filters.settings import ArmSettings
from toxsieve.filters.toxicity import BlockHits

KEEP_RULES = {
    "baseline": lambda src, tgt: True,
    "max_add_1": lambda src, tgt: abs(src - tgt) <= 1,
    "no_add": lambda src, tgt: src == tgt,
    "no_tox": lambda src, tgt: src + tgt == 0,
    "no_new_tox": lambda src, tgt: not (tgt and not src),
    "same_tox": lambda src, tgt: bool(src) == bool(tgt),
    "source_only": lambda src, tgt: src <= 1,
    "no_loss": lambda src, tgt: src <= tgt,
}
CUSTOM_ARMS = {"source_only": ArmSettings(max_src=1), "no_loss": ArmSettings(max_deleted=0)}
ROWS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.booleans()), max_size=30)
"""For each pair: the source count, the target count, and whether cleaning drops it."""


def compute_reasons(arm, rows):
    src, tgt = (
        {index: tuple("abc"[: row[side_index]]) for index, row in enumerate(rows) if row[side_index]}
        for side_index in (0, 1)
    )
    reasons = [DropReason.LENGTH if fails_cleaning else DropReason.KEPT for *_, fails_cleaning in rows]
    return apply_arm(
        arm, PairBatch(np.array(reasons, np.uint8), BlockHits(len(rows), src, tgt))
    ).reasons.tolist()


@given(ROWS)
def test_arms_apply_their_limits_after_cleaning(rows):
    for name, is_kept in KEEP_RULES.items():
        expected = [
            DropReason.LENGTH if fails else DropReason.KEPT if is_kept(src, tgt) else DropReason.TOXICITY
            for src, tgt, fails in rows
        ]
        assert compute_reasons(resolve_arm(name, CUSTOM_ARMS), rows) == expected


@given(ROWS)
def test_random_arm_drops_as_many_clean_pairs_as_no_add(rows):
    random, no_add = (compute_reasons(resolve_arm(name), rows) for name in ("random", "no_add"))
    assert random.count(DropReason.RANDOM) == no_add.count(DropReason.TOXICITY)
    assert random.count(DropReason.LENGTH) == no_add.count(DropReason.LENGTH)


def test_random_arm_depends_on_seed_and_not_on_toxicity():
    rows = [(0, 1, False)] * 100 + [(0, 0, False)] * 900
    first, same_seed, other_seed = (compute_reasons(resolve_arm("random", seed=n), rows) for n in (1, 1, 2))
    assert first == same_seed != other_seed
    assert first[:100].count(DropReason.RANDOM) < 25


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("No_add", ArmSettings(max_src=0), "already an arm"),
        ("../up", ArmSettings(max_src=0), "use letters"),
        ("empty", ArmSettings(), "sets no limit.* max_added"),
        ("mine", ArmSettings(random_size="no_add", max_src=0), "takes no other condition"),
        ("mine", ArmSettings(random_size="mine"), "itself a random arm"),
        ("mine", ArmSettings(random_size="same_toxx"), "Did you mean same_tox"),
        ("mine", ArmSettings(keep="qe > 0", reads=["qe"]), "has no function"),
        ("mine", ArmSettings(keep="qe > 0", rules="etox"), "rules has no effect"),
        ("mine", ArmSettings(bitext=[Path("a.tsv")], max_src=0), "takes no max_src"),
        ("mine", ArmSettings(src=[Path("a.en")]), "needs one of custom_arms.mine.tgt"),
        ("mine", ArmSettings(max_src=0, header=False), "describes the arm's own bitext"),
    ],
)
def test_invalid_custom_arm_is_rejected(name, settings, message):
    with pytest.raises(UserError, match=message):
        resolve_arm(name, {name: settings})


def test_custom_arm_of_an_earlier_release_replaces_a_new_built_in_arm():
    assert resolve_arm("same_tox", {"same_tox": ArmSettings(max_src=2)}).get_limits() == {"max_src": 2}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (ArmSettings(keep="a > 0 or b"), "keeps a pair if a > 0 or b"),
        (ArmSettings(min_score=0, keep="a or b"), "keeps a pair if the score is at least 0 and (a or b)"),
        (
            ArmSettings(function="a:b", rules="etox"),
            "keeps a pair if the function a:b accepts it, by its own word lists",
        ),
        (ArmSettings(random_size="no_tox"), "keeps as many pairs as no_tox, chosen at random"),
        (ArmSettings(bitext=[Path("a.tsv")]), "is the output of another tool"),
    ],
)
def test_custom_arm_is_described_from_stored_settings(settings, expected):
    assert describe_arm("mine", {"custom_arms": {"mine": asdict(settings)}}) == expected


def test_each_built_in_arm_has_its_own_description():
    descriptions = {describe_arm(name, {}) for name in (*BUILT_IN_ARMS, "unknown")}
    assert len(descriptions) == len(BUILT_IN_ARMS) + 1
