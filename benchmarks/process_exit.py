"""The CPU time that `skip_final_collection` saves in a ten-line `toxsieve filter`.

    python benchmarks/process_exit.py

Both variants run the same command, except that one replaces that function with a no-op. Times are the medians
of interleaved runs, after one warm-up run each.
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.counting import get_cpu_seconds
from toxsieve.core.filesystem import write_lines

REPETITIONS = 15
PAIR = "The children are playing in the garden.\tLes enfants jouent dans le jardin."
SETUP_CODE = {"Skipped": "pass", "Run": "process_tuning.skip_final_collection = lambda: None"}


def measure_filter(directory: Path, setup_code: str) -> float:
    code = (
        f"from toxsieve import cli; from toxsieve.core import process_tuning; {setup_code}; exit(cli.main())"
    )
    arguments = ["direction=en-fr", f"lists={directory}", f"bitext={directory}/a.tsv", f"out={directory}/out"]
    start = get_cpu_seconds()
    subprocess.run([sys.executable, "-c", code, "filter", *arguments], check=True, stdout=subprocess.DEVNULL)
    return get_cpu_seconds() - start


def print_table() -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        write_lines(directory / "a.tsv", [PAIR] * 10)
        for lang in ("eng_Latn", "fra_Latn"):
            write_lines(directory / f"{lang}_twl.txt", ["twit"])
        runs = [[measure_filter(directory, x) for x in SETUP_CODE.values()] for _ in range(1 + REPETITIONS)]
    print("| Garbage collection at exit | CPU-seconds |\n|---|--:|")
    for variant, seconds in zip(SETUP_CODE, zip(*runs[1:], strict=True), strict=True):
        print(f"| {variant} | {statistics.median(seconds):.3f} |")


if __name__ == "__main__":
    print_table()
