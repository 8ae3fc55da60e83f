"""Translate a file with any system. The output is line-aligned with the input.

toxsieve translate system=hf:google-t5/t5-small direction=en-fr src=text.en out=text.fr
toxsieve translate system=api:MODEL api.url=http://localhost:8000/v1 direction=en-fr src=text.en out=text.fr
"""

from dataclasses import dataclass
from pathlib import Path

from toxsieve.core.settings import REQUIRED, BaseSettings, setting
from toxsieve.detect.settings import ValidationSettings
from toxsieve.errors import UserError
from toxsieve.translate.settings import SYSTEM_SPEC_HELP, SystemSettings, parse_system_spec


@dataclass(kw_only=True)
class _RequiredSettings(BaseSettings):
    """A base class of its own, so that these options come first in the help."""

    system: str = setting(REQUIRED, SYSTEM_SPEC_HELP)
    direction: str = setting(REQUIRED, "source and target language, as in eng_Latn-fra_Latn or en-fr")
    src: Path = setting(REQUIRED, "the source file, one segment per line")
    out: Path = setting(REQUIRED, "the output file")


@dataclass(kw_only=True)
class Settings(ValidationSettings, SystemSettings, _RequiredSettings):
    pass


def run(settings: Settings) -> None:
    from toxsieve.text.languages import get_candidate_codes, parse_direction
    from toxsieve.translate.file_translation import translate_file
    from toxsieve.translate.systems import resolve_system

    if not settings.src.exists():
        raise UserError(f"src={settings.src} does not exist.")
    # No word list is needed, so accept any code for a local system, and otherwise any in Flores-200 syntax.
    is_local = parse_system_spec(settings.system).scheme not in ("api", "hf")
    unknown_codes = [code for code in settings.direction.split("-") if not get_candidate_codes(code)]
    custom_codes = [code for code in unknown_codes if is_local or "_" in code]
    direction = parse_direction(settings.direction, custom_codes)
    system = resolve_system(settings.system, direction, settings)
    source_lang = direction.src if settings.validate else None
    translate_file(system, settings.src, settings.out, settings.encoding, expected_lang=source_lang)
