"""Extraction of code blocks and shell commands from the README and docs/."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
# In running text, `toxsieve sweep` with no key is a name and not a command.
_INLINE = re.compile(r"`((?:\w+=\S+ )*(?:toxsieve [^`]*(?:=|--)|python |pip |pytest |make )[^`]*)`")
_FILE_COMMENT = re.compile(r"[#%] (\S+\.(?:py|yaml|tex))\n")
# The files of the YAML blocks that do not start with such a comment.
_YAML_PATHS = {"sweep.md": "mine.yaml", "slurm.md": "site.yaml", "commands.md": "conf/launcher/cluster.yaml"}


def extract_blocks(page):
    """Return the language and the text of each fenced code block."""
    matches = _BLOCK.findall(page.read_text())
    return [(tag, re.sub(f"(?m)^{indent}", "", text)) for indent, tag, text in matches]


def find_examples(language):
    return [(page.name, text) for page in PAGES for tag, text in extract_blocks(page) if tag == language]


def get_example_path(page_name, text):
    """Return the name of the file whose content is the code block `text`, or None if it is not a file."""
    if match := _FILE_COMMENT.match(text):
        return match[1]
    return _YAML_PATHS.get(page_name) if (page_name, text) in find_examples("yaml") else None


def _extract_commands():
    lines = []
    for _, text in find_examples("sh"):
        # An `export` must run in the same shell as the next command.
        lines += re.sub(r"(?m)^(export .*)\n", r"\1; ", text.replace("\\\n", " ")).splitlines()
    for page in PAGES:
        lines += _INLINE.findall(_BLOCK.sub("", page.read_text()))
    return sorted({" ".join(re.sub(r"(^|\s)#.*", "", line).split()) for line in lines} - {""})


COMMANDS = _extract_commands()


def find_command(pattern):
    matches = [line for line in COMMANDS if re.search(pattern, line)]
    assert len(matches) == 1, f"{pattern} should match one command of the manual, and matches {matches}"
    return matches[0]
