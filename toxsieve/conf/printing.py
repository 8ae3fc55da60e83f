"""The output of `--cfg job`."""

import json
import logging
from collections.abc import Mapping

from omegaconf import OmegaConf

from toxsieve.conf.interpolation import escape_values
from toxsieve.errors import UserError, format_suggestion
from toxsieve.launch.manifest import redact_secrets

logger = logging.getLogger(__name__)


def format_config(values: Mapping[str, object], package: str | None = None) -> str:
    """Return the resolved settings `values` as YAML that `config=` accepts, with credentials redacted.

    Args:
        package: The dotted name of the only key or section to show.

    Raises:
        UserError: There is no such key or section.
    """
    plain_values = json.loads(json.dumps(values, default=str))
    selected = redact_secrets(plain_values, [])
    if selected != plain_values:
        logger.warning("toxsieve: credentials are redacted in this output.")
    for name in package.split(".") if package and package != "_global_" else ():
        names = selected if isinstance(selected, dict) else {}
        if name not in names:
            raise UserError(f"--package {package}: there is no {name}.{format_suggestion(name, names)}")
        selected = names[name]
    if not isinstance(selected, dict | list):
        return f"{selected if isinstance(selected, str) else json.dumps(selected)}\n"
    return OmegaConf.to_yaml(escape_values(selected))
