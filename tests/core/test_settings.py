from dataclasses import asdict, dataclass

import pytest

from toxsieve.core.settings import BaseSettings, setting, validate_values
from toxsieve.errors import UserError


@dataclass(kw_only=True)
class Group(BaseSettings):
    rate: float | None = setting(None, "", minimum=0, maximum=1)
    seeds: list[int] = setting([1], "", minimum=0)
    mode: str = setting("fast", "", choices=("fast", "exact"))


@dataclass(kw_only=True)
class Root(BaseSettings):
    train: Group = setting(Group, "")
    arms: dict[str, Group] = setting({}, "")
    extra: dict[str, dict] = setting({}, "")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"rate": 1.5}, "rate: 1.5. Expected >= 0 and <= 1."),
        ({"rate": float("nan")}, "rate: nan. Expected >= 0 and <= 1."),
        ({"seeds": [0, -1]}, "seeds: -1. Expected >= 0."),
        ({"mode": "exakt"}, "mode: exakt. Did you mean exact?"),
    ],
)
def test_error_names_the_dotted_key_the_value_and_the_range(values, expected):
    group = asdict(Group()) | values
    with pytest.raises(UserError) as nested:
        validate_values(Root, {"train": group, "arms": {"mild": group}, "extra": {"untyped": group}})
    keys = ["train", "arms.mild"]
    assert str(nested.value).split("\n") == [f"Invalid value for {key}.{expected}" for key in keys]
    with pytest.raises(UserError) as direct:
        Group(**values)
    assert str(direct.value) == f"Invalid value for {expected}"
