"""The `toxsieve` entry point: it dispatches to a command, and turns errors into exit statuses."""

import io
import logging
import os
import sys
from contextlib import nullcontext

from toxsieve import __version__
from toxsieve.commands import COMMANDS
from toxsieve.core.console import configure_logging
from toxsieve.core.process_tuning import configure_streaming_process
from toxsieve.errors import UserError, format_suggestion
from toxsieve.launch.manifest import COMMAND_LINE

logger = logging.getLogger(__name__)


def main(argv: list[str] | None = None) -> int:
    """Run the command line `argv`, by default this process's, and return the exit status."""
    configure_logging()
    if isinstance(sys.stdout, io.TextIOWrapper):  # word-list entries in any script must print in any locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return dispatch_command(sys.argv[1:] if argv is None else argv)
    except BrokenPipeError:
        sys.stdout = None  # or Python would report the error again when it flushes at exit
        return 141
    except (UserError, OSError) as error:
        logger.error("toxsieve: %s", error)
        return 2 if isinstance(error, UserError) else 1
    except KeyboardInterrupt:
        logger.error("toxsieve: interrupted.")
        return 130


def dispatch_command(argv: list[str]) -> int:
    name, *arguments = argv or ["--help"]
    if name == "help":
        return dispatch_command([*arguments[:1], "--help"])
    if "_ARGCOMPLETE" in os.environ or name in ("-sc", "--shell-completion"):
        from toxsieve.commands.completion import run_completion

        return run_completion(arguments)
    if name == "--version":
        print(f"toxsieve {__version__}")
        return 0
    if name in ("-h", "--help"):
        print("usage: toxsieve COMMAND key=value ...\n")
        print(*(f"  {command.name:10} {command.summary}" for command in COMMANDS.values()), sep="\n")
        print("\n`toxsieve COMMAND --help` lists a command's keys.")
        print('For completion in bash or zsh: eval "$(toxsieve -sc install=bash)"')
        return 0
    if name not in COMMANDS:
        raise UserError(f"{name} is not a command.{format_suggestion(name, COMMANDS)}")
    command, module = COMMANDS[name], COMMANDS[name].load_module()
    if {"-h", "--help"} & set(arguments):
        from toxsieve.conf.schema import format_help

        print(format_help(name, module.__doc__ or "", module.Settings, command.config_groups))
        return 0
    COMMAND_LINE.set(tuple(argv))
    with configure_streaming_process() if command.is_streaming else nullcontext():
        from toxsieve.commands.execution import run_command_line  # imports Hydra

        return run_command_line(command, arguments)
