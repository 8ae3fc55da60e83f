"""Time one call of the Python API in a new process, for `commands.py`: `python_calls.py CALL PATH`.

It prints the seconds from importing toxsieve to the result, excluding the time to read the input file.
A `.src` file is paired with the `.tgt` file beside it.
"""

import sys
import time
from pathlib import Path


def measure_call(name: str, path: Path) -> float:
    block = path.read_bytes() if path.is_file() else b""
    lines = [] if name == "find_block" else block.decode().splitlines()
    target_path = path.with_suffix(".tgt")
    targets = target_path.read_text("utf-8").splitlines() if path.suffix == ".src" else []
    start = time.perf_counter()
    import toxsieve

    if name == "holistic_bias":
        toxsieve.holistic_bias(path.name)  # the argument is a version
    elif name == "filter_pairs":
        toxsieve.filter_pairs(lines, targets, direction="en-es")
    elif name == "score_translations":
        toxsieve.score_translations(lines, targets, [targets[1:] + targets[:1]], direction="en-es")
    elif name == "run_sweep":
        toxsieve.run_sweep(resume=path)
    elif name == "load_results":
        toxsieve.load_results(path)
    elif name == "load":
        toxsieve.Detector.load("spa_Latn", path).count("hola")
    else:
        method = getattr(toxsieve.Detector.load("spa_Latn"), name)
        if name in ("count", "find"):
            for line in lines:
                method(line)
        else:
            method(block if name == "find_block" else lines)
    return time.perf_counter() - start


if __name__ == "__main__":
    print(measure_call(sys.argv[1], Path(sys.argv[2])))
