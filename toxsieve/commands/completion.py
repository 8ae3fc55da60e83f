"""Shell completion of commands, flags, keys and values, through argcomplete."""

import argparse
from pathlib import Path
from typing import cast

import argcomplete
from argcomplete.completers import BaseCompleter, DirectoriesCompleter, FilesCompleter

from toxsieve.commands import COMMANDS, Command
from toxsieve.conf.flags import Flags, build_flag_parser, list_group_options
from toxsieve.conf.schema import ConfigKey, ConfigKeys
from toxsieve.errors import UserError

_SHELLS = ("bash", "zsh")


def run_completion(arguments: list[str]) -> int:
    """Answer the shell's request for completions if there is one, or print the code for `install=SHELL`."""
    parser = build_flag_parser()
    parser.add_argument("--help", action="store_true")
    parser.add_argument("command", choices=COMMANDS)
    completer = cast("BaseCompleter", _complete_flag_value)  # argcomplete documents any callable
    _SettingsFinder()(parser, always_complete_options=False, default_completer=completer)
    for shell in _SHELLS:
        if arguments == [f"install={shell}"]:
            print(argcomplete.shellcode(["toxsieve"], use_defaults=False, shell=shell))
            return 0
    raise UserError(f"--shell-completion takes one of: {', '.join(f'install={name}' for name in _SHELLS)}.")


class _SettingsFinder(argcomplete.CompletionFinder):
    """Also completes `key=value`. As a positional argument, argparse would end it at the first flag."""

    def collect_completions(
        self,
        active_parsers: list[argparse.ArgumentParser],
        parsed_args: argparse.Namespace,
        cword_prefix: str,
    ) -> list[str]:
        completions = super().collect_completions(active_parsers, parsed_args, cword_prefix)
        if completions or parsed_args.command not in COMMANDS:
            return completions
        directories = Flags(config_dir=parsed_args.config_dir).list_config_directories()
        candidates = _complete_setting(COMMANDS[parsed_args.command], cword_prefix, directories)
        return [candidate for candidate in candidates if candidate.startswith(cword_prefix)]


def _complete_flag_value(
    prefix: str, action: argparse.Action, parsed_args: argparse.Namespace, **_: object
) -> list[str]:
    if action.dest == "config_dir":
        return list(DirectoriesCompleter()(prefix))
    if action.dest == "config_name":
        directories = Flags(config_dir=parsed_args.config_dir).list_config_directories()
        return [path.stem for directory in (*directories, Path()) for path in directory.glob("*.yaml")]
    command = COMMANDS.get(parsed_args.command)
    return [name.rstrip(".=") for name in _list_keys(command, prefix)] if command else []


def _complete_setting(command: Command, prefix: str, directories: list[Path]) -> list[str]:
    name, separator, value = prefix.partition("=")
    if not separator:
        return _list_keys(command, prefix)
    key = ConfigKeys(command.load_module().Settings).find_key(name)
    # Only the last item of a list is completed.
    start = max(value.rfind(","), value.rfind("[")) + 1
    if name in command.config_groups:
        candidates = list_group_options(name, directories)
    else:
        candidates = FilesCompleter()(value[start:]) if name == "config" else _list_values(key, value[start:])
    closing = "]" if value.startswith("[") else ""
    return [f"{name}={value[:start]}{item}{'' if item.endswith('/') else closing}" for item in candidates]


def _list_keys(command: Command, prefix: str) -> list[str]:
    keys = ConfigKeys(command.load_module().Settings)
    item_keys = keys.list_siblings(prefix)
    names = [f"{key.name}{'.' if key.is_dict else '='}" for key in (*keys.by_name.values(), *item_keys)]
    return [*names, *(f"{name}=" for name in ("config", *command.config_groups))]


def _list_values(key: ConfigKey | None, prefix: str) -> list[str]:
    if key is None:
        return []
    if key.item_type is bool:
        return ["true", "false"]
    if key.choices:
        return list(key.choices)
    if key.name == "arms" or key.name.endswith("random_size"):
        from toxsieve.filters.arms import BUILT_IN_ARMS

        return list(BUILT_IN_ARMS)
    return FilesCompleter()(prefix) if key.is_text else []
