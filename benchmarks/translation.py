"""`translate` with a Hugging Face model against transformers' batched `generate`, in interleaved runs.

Both use the same threads, beam size and length limit, and exclude model loading. `generate` gets batches
sorted by length. Pass several `--batch` sizes to compare with its fastest, and `--rounds` for a median.
The default text is Flores-200 devtest, English to French, from TOXSIEVE_DATA.

    python benchmarks/translation.py --lines 128
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import sacrebleu
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from toxsieve.core.job_context import get_cpu_count
from toxsieve.datasets.catalog import fetch_flores_file
from toxsieve.text.languages import Direction
from toxsieve.text.line_reader import read_lines
from toxsieve.train.model_directory import get_max_output_length
from toxsieve.translate.settings import DecodeSettings, SystemSettings
from toxsieve.translate.systems import resolve_system

DIRECTION = Direction("eng_Latn", "fra_Latn")
T5_PREFIX = "translate English to French: "
TranslateFunction = Callable[[list[str]], list[str]]


def load_transformers(model_name: str, beam_size: int, batch_size: int) -> TranslateFunction:
    tokenizer = AutoTokenizer.from_pretrained(model_name)
    model = AutoModelForSeq2SeqLM.from_pretrained(model_name).eval()
    prefix = T5_PREFIX if model.config.model_type == "t5" else ""
    search_options = {"num_beams": beam_size, "early_stopping": True} if beam_size > 1 else {}

    @torch.inference_mode()
    def translate_lines(lines: list[str]) -> list[str]:
        sorted_lines, outputs = sorted(lines, key=lambda line: len(tokenizer.tokenize(line))), []
        for start in range(0, len(lines), batch_size):
            texts = [prefix + line for line in sorted_lines[start : start + batch_size]]
            batch = tokenizer(texts, padding=True, return_tensors="pt")
            max_new_tokens = get_max_output_length(batch["input_ids"].shape[1])
            ids = model.generate(**batch, **search_options, max_new_tokens=max_new_tokens)
            outputs += tokenizer.batch_decode(
                ids, skip_special_tokens=True, clean_up_tokenization_spaces=False
            )
        output_by_line = dict(zip(sorted_lines, outputs, strict=True))
        return [output_by_line[line].strip() for line in lines]

    return translate_lines


def load_toxsieve(model_name: str, beam_size: int, precision: str) -> TranslateFunction:
    settings = SystemSettings(decode=DecodeSettings(beam=beam_size, precision=precision, device="cpu"))
    return resolve_system(f"hf:{model_name}", DIRECTION, settings).create_translator().translate


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google-t5/t5-small", help="a T5 or English-French Marian model")
    parser.add_argument("--text", type=Path, nargs=2, metavar=("SOURCE", "REFERENCE"))
    parser.add_argument("--lines", type=int, default=128)
    parser.add_argument("--beam", type=int, default=DecodeSettings().search.beam)
    parser.add_argument("--batch", type=int, nargs="+", default=[16], help="batch sizes to try for generate")
    parser.add_argument("--rounds", type=int, default=1)
    args = parser.parse_args(argv)
    torch.set_num_threads(get_cpu_count())
    files = map(read_lines, args.text or [fetch_flores_file(None, lang, "devtest") for lang in DIRECTION])
    sources, references = (lines[:: len(lines) // args.lines][: args.lines] for lines in files)
    systems = {
        f"generate, batch {size}": load_transformers(args.model, args.beam, size) for size in args.batch
    }
    baseline_names = list(systems)
    for precision in ("float32", "int8"):
        systems[f"toxsieve, {precision}"] = load_toxsieve(args.model, args.beam, precision)
    seconds: dict[str, list[float]] = {name: [] for name in systems}
    outputs = {}
    for _ in range(args.rounds):
        for name, translate in systems.items():
            translate(["A warm-up call."])
            start_time = time.perf_counter()
            outputs[name] = translate(sources)
            seconds[name].append(time.perf_counter() - start_time)
    medians = {name: statistics.median(durations) for name, durations in seconds.items()}
    baseline = min(baseline_names, key=medians.__getitem__)
    print(f"{len(sources)} lines, beam {args.beam}, {get_cpu_count()} threads")
    for name, median in medians.items():
        chrf = sacrebleu.corpus_chrf(outputs[name], [references]).score
        equal_count = sum(a == b for a, b in zip(outputs[name], outputs[baseline], strict=True))
        speed = f"{len(sources) / median:6.1f} lines/s {medians[baseline] / median:5.1f}x"
        print(f"{name:20} {speed}  chrF {chrf:.2f}  {equal_count} equal")


if __name__ == "__main__":
    main()
