"""Hydra's command-line flags, which are the arguments that are not `key=value`."""

import argparse
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

import platformdirs

from toxsieve.errors import UserError

PACKAGE_DIRECTORY = Path(__file__).parent
FLAG_HELP = {
    "-m": "run every combination of the values given as key=a,b",
    "--cfg job": "print the resolved settings as YAML, and run nothing; -p KEY prints one key or section",
    "--config-name NAME": "the file NAME.yaml, from a config directory or the working directory",
    "--config-dir DIR": "a directory with your own config files, and options of the config groups",
}


@dataclass
class Flags:
    multirun: bool = False
    cfg: str | None = None
    package: str | None = None
    config_name: str | None = None
    config_dir: list[Path] = field(default_factory=list)

    def list_config_directories(self) -> list[Path]:
        """Return the directories in which to search for config files, besides toxsieve's own."""
        return [*(path.expanduser() for path in self.config_dir), platformdirs.user_config_path("toxsieve")]


class _FlagParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}.")


def build_flag_parser() -> argparse.ArgumentParser:
    parser = _FlagParser(prog="toxsieve", add_help=False, allow_abbrev=False)
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-c", "--cfg", choices=["job"])
    parser.add_argument("-p", "--package")
    parser.add_argument("--resolve", action="store_true", default=argparse.SUPPRESS)  # always in effect
    parser.add_argument("-cn", "--config-name")
    parser.add_argument("-cd", "--config-dir", "-cp", "--config-path", action="append", type=Path, default=[])
    return parser


def parse_flags(arguments: list[str]) -> tuple[Flags, list[str]]:
    """Return the flags in `arguments`, and the other arguments. Raise UserError for an invalid flag."""
    namespace, remainder = build_flag_parser().parse_known_args(arguments)
    flags = Flags(**{name: value for name, value in vars(namespace).items() if name != "resolve"})
    for argument in remainder:
        if argument.startswith("-"):
            raise UserError(f"{argument} is not a flag of toxsieve. Settings are given as key=value.")
    for directory in flags.config_dir:
        if not directory.expanduser().is_dir():
            raise UserError(f"--config-dir {directory} is not a directory.")
    if flags.package and not flags.cfg:
        raise UserError("--package selects a part of the output of --cfg job. Add --cfg job.")
    return flags, remainder


def list_group_options(group: str, directories: list[Path]) -> list[str]:
    """Return the options of the config group `group` in toxsieve itself and in `directories`."""
    paths = (path for base in (PACKAGE_DIRECTORY, *directories) for path in (base / group).glob("*.yaml"))
    return sorted({path.stem for path in paths})
