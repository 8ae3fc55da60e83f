import pytest

from toxsieve.errors import UserError
from toxsieve.translate.settings import ClientSettings, get_api_model, parse_system_spec


@pytest.mark.parametrize(
    ("text", "expected", "api_model"),
    [
        ("API:llama3:8b", ("api", "llama3:8b"), "llama3:8b"),
        ("hf:maker/model", ("hf", "maker/model"), ""),
        ("runs/a:b", ("", "runs/a:b"), ""),
        ("api", ("", "api"), ""),
    ],
)
def test_system_spec_parsing(text, expected, api_model):
    assert (parse_system_spec(text), get_api_model(text)) == (expected, api_model)


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "http://me:hunter2@127.0.0.1/v1"},
        {"url": "http://127.0.0.1/v1?api-key=hunter2"},
        {"url": "hunter2"},
        {"url": "http://127.0.0.1:hunter2/v1"},
        {"key_variable": "sk-hunter2"},
        {"extra": {"api_key": "hunter2"}},
    ],
)
def test_api_key_in_settings_is_rejected_and_not_echoed(settings):
    with pytest.raises(UserError) as error_info:
        ClientSettings(**settings)
    assert "hunter2" not in str(error_info.value)
