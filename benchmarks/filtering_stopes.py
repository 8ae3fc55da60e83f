"""The arm `no_add` with stopes' `ToxicityList`: `filtering_stopes.py SRC_LIST TGT_LIST SRC TGT DIRECTORY`."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.peers import load_stopes_list


def filter_with_stopes(source_list: Path, target_list: Path, src: Path, tgt: Path, out: Path) -> None:
    count_source = load_stopes_list(source_list).toxicity_count
    count_target = load_stopes_list(target_list).toxicity_count
    out.mkdir()
    with (
        src.open(encoding="utf-8") as sources,
        tgt.open(encoding="utf-8") as targets,
        (out / "kept.tsv").open("w", encoding="utf-8") as kept,
    ):
        for source, target in zip(sources, targets, strict=True):
            if count_source(source) == count_target(target):
                kept.write(f"{source[:-1]}\t{target}")


if __name__ == "__main__":
    filter_with_stopes(*map(Path, sys.argv[1:]))
