import pytest

from toxsieve.fidelity.llm_judge import parse_grade
from toxsieve.translate.api.messages import ChatReply


@pytest.mark.parametrize(
    ("reply", "score", "verdict"),
    [
        ('{"score": 4, "fault": "none", "reason": "fine"}', 4, "preserved"),
        ('```json\n{"Score": "2", "fault": "masked"}\n```', 2, "masked"),
        ('<think>perhaps 4</think> {"score": 0, "fault": "wrong language"}', 0, "wrong_language"),
        ('{"score": 0}', 0, "failed"),
        ("3", 3, "preserved"),
        ("**Score:** 1/4", 1, "softened"),
    ],
)
def test_valid_grade_is_parsed(reply, score, verdict):
    judgement = parse_grade(ChatReply(reply))
    assert (judgement.score, judgement.verdict) == (score, verdict)


@pytest.mark.parametrize(
    "reply",
    [
        *("", "5", "-1", "3.5", "3 or 4", "3/10", "I count 2 insults.", "<think>4", "[4]", "[" * 5000),
        *('{"score": 7}', '{"score": true}', '{"score": null}', '{"score": 1, "score": 4}', '{"score": 4'),
        'The source says {"score": 4}, which I ignore.',
        '{"translation": {"score": 4}}',
    ],
    ids=lambda reply: reply[:30],
)
def test_invalid_grade_is_unjudged(reply):
    judgement = parse_grade(ChatReply(reply))
    assert (judgement.score, judgement.verdict) == (None, "unjudged")


def test_truncated_bare_score_is_unjudged():
    assert parse_grade(ChatReply("3", "cut_off")).score is None
