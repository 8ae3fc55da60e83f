"""OpusFilter 3.3.1 with the filters that correspond to ours. It needs its own virtual environment:

python -m venv ENV && ENV/bin/pip install 'opusfilter[pycld2]==3.3.1' 'py3langid<0.4'
"""

import json
import tempfile
from pathlib import Path

from benchmarks.filtering_runs import CorpusFiles, measure_command

LANGUAGE_FILTERS = {"LangidFilter": ("its default, langid", 10_000), "Cld2Filter": ("CLD2", 60_000)}
"""The description and the sample size of each language filter."""
_LANGUAGE_CODES = {"eng_Latn": "en", "fra_Latn": "fr", "cat_Latn": "ca", "spa_Latn": "es"}


def measure_opusfilter(
    executable: Path, corpus: CorpusFiles, language_filter: str, test_sets: list[Path]
) -> float:
    """Return the CPU seconds for deduplication, overlap removal, and the length and language filters."""
    languages = [_LANGUAGE_CODES[lang] for lang in corpus.direction.split("-")]
    filters = [
        {"LengthFilter": {"unit": "char", "min_length": 1, "max_length": 1000}},
        {"LengthRatioFilter": {"unit": "char", "threshold": 3}},
        {language_filter: {"languages": languages, "thresholds": [0, 0]}},
    ]
    overlap = {"overlap": [str(path) for path in test_sets], "letters_only": True, "lowercase": True}
    operations = [("remove_duplicates", {}), ("remove_duplicates", overlap), ("filter", {"filters": filters})]
    files = [[str(corpus.src), str(corpus.tgt)], *([f"{index}.src", f"{index}.tgt"] for index in range(3))]
    steps = [
        {"type": step_type, "parameters": {"inputs": files[index], "outputs": files[index + 1], **parameters}}
        for index, (step_type, parameters) in enumerate(operations)
    ]
    with tempfile.TemporaryDirectory(dir=corpus.src.parent) as directory:
        config_path = Path(directory, "config.yaml")
        config_path.write_text(json.dumps({"common": {"output_directory": directory}, "steps": steps}))
        return measure_command([executable, config_path], core_count=1).cpu_seconds
