from toxsieve.text.languages import parse_direction
from toxsieve.translate.settings import DecodeSettings, SystemSettings
from toxsieve.translate.systems import resolve_system


def create_translator(model_directory, direction="en-fr", **decode):
    """Resolve `system=hf:MODEL_DIRECTORY` with the `decode` settings, and return its translator."""
    settings = SystemSettings(decode=DecodeSettings(**decode))
    return resolve_system(f"hf:{model_directory}", parse_direction(direction), settings).create_translator()
