"""The redaction of credentials from what a run records."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toxsieve.launch.manifest import REDACTED, redact_secrets

SECRET = "not-a-real-key-0123"


@pytest.mark.parametrize(
    "template",
    [
        "export HF_TOKEN={}; module load cuda",
        "ALL,OPENAI_API_KEY={},OTHER=1",
        "export MY_LOGIN={}",
        "hf auth login --token {} --add-to-git-credential",
        "curl -H 'Authorization: {}' localhost",
        "export https_proxy=http://{}@proxy:3128",
        "api.extra.access_token={}",
    ],
)
def test_a_credential_in_text_is_redacted(template):
    assert redact_secrets([template.format(SECRET)], ["MY_LOGIN"]) == [template.format(REDACTED)]


def test_a_credential_in_a_nested_dict_is_redacted():
    settings = {"extra": {"headers": {"x-api-key": SECRET}, "eos_token": "</s>", "max_tokens": 5}}
    expected = {"extra": {"headers": {"x-api-key": REDACTED}, "eos_token": "</s>", "max_tokens": 5}}
    assert redact_secrets(settings, []) == expected


@pytest.mark.parametrize(
    "text",
    [
        "export TOXSIEVE_API_KEY=$(cat ~/.key)",
        'export HF_TOKEN="$OTHER"',
        "api.key_variable=MY_LOGIN",
        "model.batch_tokens=512",
        "probe=turkey=1/sk-en.txt",
    ],
)
def test_text_without_a_credential_is_unchanged(text):
    assert redact_secrets(text, ["MY_LOGIN"]) == text


@given(st.text(), st.text())
def test_the_value_of_a_key_variable_is_redacted_in_any_text(prefix, suffix):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MY_LOGIN", SECRET)
        assert SECRET not in redact_secrets(prefix + SECRET + suffix, ["MY_LOGIN"])
