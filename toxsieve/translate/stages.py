"""The stages that translate, for sweeps, evaluations and fidelity runs, and the stage that exports a model.

Sets are translated in chunks of distinct lines. Each shard writes its chunks as `NNNNN.piece`, and the
stage's merge function turns all chunks into `<set>.txt`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from toxsieve.core.filesystem import link_tree, read_json, read_utf8_lines, write_json, write_lines
from toxsieve.core.job_context import SINGLE_SHARD, Shard, report_progress
from toxsieve.core.records import to_record
from toxsieve.datasets.set_files import get_source_path, get_translation_path, list_set_names
from toxsieve.train.model_directory import ModelMetadata
from toxsieve.translate.api.messages import ChatReply, mark_replies_checked, select_valid_outputs
from toxsieve.translate.base import Translator
from toxsieve.translate.flaws import TEXTS_SET_NAME, FlawRecord
from toxsieve.translate.settings import DecodeSettings, SearchParameters
from toxsieve.translate.systems import ApiSystem, System, TrainedSystem

LINES_PER_CHUNK = 5000
StageSources = Path | list[str]
"""A directory of sets, or a list of texts."""


def export_model(output_directory: Path, *, model: Path, search: SearchParameters) -> None:
    """Link the files of `model` into `output_directory`, with `search` as its default search parameters.

    This is separate from training so that changing `search` does not retrain, and sweeps can share a model.
    """
    link_tree(model, output_directory)
    replace(ModelMetadata.read(model), search=to_record(search)).write(output_directory)


def translate_sets_with_model(
    output_directory: Path, *, sets: Path, model: Path, decode: DecodeSettings, shard: Shard = SINGLE_SHARD
) -> None:
    """Translate this shard's chunks with a sweep's model. `merge_translations` completes the stage."""
    translator = TrainedSystem(model, decode).create_translator()
    translator.lines_per_call = LINES_PER_CHUNK  # batches are formed over an entire chunk
    _translate_chunks(output_directory, translator, _split_into_chunks(_read_set_sources(sets), shard))


def translate_sets_with_system(
    output_directory: Path,
    *,
    sets: Path,
    system: System,
    previous: Path | None = None,
    shard: Shard = SINGLE_SHARD,
) -> None:
    """Translate this shard's chunks with any system. `merge_translations_and_flaws` completes the stage.

    Args:
        previous: The directory of the same stage from release 0.1.0. Only its invalid outputs are redone.
    """
    translator = _create_stage_translator(output_directory, system, sets, previous)
    chunks = _split_into_chunks(_read_set_sources(sets), shard)
    _translate_chunks(output_directory, translator, chunks)
    lines = [line for chunk in chunks.values() for line in chunk]
    flaws = {line: flaw for line, flaw in zip(lines, translator.get_flaws(lines), strict=True) if flaw}
    write_json(output_directory / f"{shard.index}.flaws", flaws)


def translate_texts(
    output_directory: Path, *, texts: list[str], system: System, previous: Path | None = None
) -> None:
    """Translate `texts` in one job. `previous` is as in `translate_sets_with_system`."""
    translator = _create_stage_translator(output_directory, system, texts, previous)
    _translate_chunks(
        output_directory, translator, {get_translation_path(Path(), TEXTS_SET_NAME).name: texts}
    )
    FlawRecord.write_texts(output_directory, translator.get_flaws(texts))


def read_text_outputs(directory: Path) -> list[str]:
    """Return the outputs of `translate_texts`, in the order of its `texts`."""
    return read_utf8_lines(get_translation_path(directory, TEXTS_SET_NAME))


def read_text_flaws(directory: Path) -> list[str | None]:
    """Return a flaw or None for each output of `translate_texts`."""
    return FlawRecord.read(directory).get_flaws(TEXTS_SET_NAME, len(read_text_outputs(directory)))


def merge_translations(output_directory: Path, *, sets: Path, **_: object) -> None:
    """Replace the chunks of all shards with `<set>.txt` for each set."""
    sources, outputs = _read_set_sources(sets), dict[str, str]()
    for filename, lines in _split_into_chunks(sources).items():
        outputs.update(zip(lines, read_utf8_lines(output_directory / filename), strict=True))
        (output_directory / filename).unlink()
    for set_name, lines in sources.items():
        write_lines(get_translation_path(output_directory, set_name), (outputs[line] for line in lines))


def merge_translations_and_flaws(output_directory: Path, *, sets: Path, **_: object) -> None:
    """Call `merge_translations`, and replace the shards' flaw files with one `FlawRecord`."""
    merge_translations(output_directory, sets=sets)
    flaws: dict[str, str] = {}
    for path in list(output_directory.glob("*.flaws")):
        flaws |= read_json(path)
        path.unlink()
    sources = _read_set_sources(sets)
    FlawRecord.write_sets(
        output_directory, {set_name: map(flaws.get, lines) for set_name, lines in sources.items()}
    )


def has_invalid_replies(stage_directory: Path, sources: StageSources, system: ApiSystem) -> bool:
    """Return whether a stage from release 0.1.0 has outputs that are probably failed replies or reasoning."""
    outputs = _read_stage_outputs(stage_directory, sources)
    return select_valid_outputs(outputs, system.settings.max_characters) != outputs


def _read_set_sources(sets: Path) -> dict[str, list[str]]:
    return {name: read_utf8_lines(get_source_path(sets, name)) for name in list_set_names(sets)}


def _split_into_chunks(sources: dict[str, list[str]], shard: Shard = SINGLE_SHARD) -> dict[str, list[str]]:
    """Return the chunks of `shard` by file name. Lines are sorted by length, so that batches are full."""
    distinct_lines = sorted(dict.fromkeys(line for lines in sources.values() for line in lines), key=len)
    return {
        f"{start // LINES_PER_CHUNK:05d}.piece": distinct_lines[start : start + LINES_PER_CHUNK]
        for start in shard.select_items(range(0, len(distinct_lines), LINES_PER_CHUNK))
    }


def _translate_chunks(
    output_directory: Path, translator: Translator, chunks: Mapping[str, list[str]]
) -> None:
    """Write each chunk's outputs to its file name. Progress is in characters, as short lines come first."""
    done_size, total_size = 0, sum(len(line) + 1 for lines in chunks.values() for line in lines)

    def on_progress(lines: list[str]) -> None:
        nonlocal done_size
        done_size += sum(len(line) + 1 for line in lines)
        report_progress(done_size, total_size)

    for filename, lines in chunks.items():
        write_lines(output_directory / filename, translator.translate_with_progress(lines, on_progress))


def _read_stage_outputs(directory: Path, sources: StageSources) -> dict[str, ChatReply]:
    """Return the outputs in a finished translation stage, by source line."""
    sets = _read_set_sources(sources) if isinstance(sources, Path) else {TEXTS_SET_NAME: sources}
    flaw_record, outputs = FlawRecord.read(directory), dict[str, ChatReply]()
    for name, lines in sets.items():
        texts = read_utf8_lines(get_translation_path(directory, name))
        flaws = flaw_record.get_flaws(name, len(lines))
        outputs.update(zip(lines, map(ChatReply, texts, flaws), strict=True))
    return outputs


def _create_stage_translator(
    output_directory: Path, system: System, sources: StageSources, previous: Path | None
) -> Translator:
    """Create the translator of a stage, which reuses the valid outputs in `previous`."""
    translator = system.create_translator()
    if isinstance(system, ApiSystem):
        mark_replies_checked(output_directory)
        if previous is not None:
            outputs, max_characters = _read_stage_outputs(previous, sources), system.settings.max_characters
            return _RepairingTranslator(translator, select_valid_outputs(outputs, max_characters))
    return translator


class _RepairingTranslator(Translator):
    """Passes to `translator` only the lines that are not in `valid_outputs`."""

    lines_per_call = None  # one call, so that the few missing lines are requested concurrently

    def __init__(self, translator: Translator, valid_outputs: Mapping[str, ChatReply]) -> None:
        self._translator, self._outputs = translator, dict(valid_outputs)

    def translate_segments(self, texts: Sequence[str]) -> list[str]:
        missing = [text for text in texts if text not in self._outputs]
        replies = map(ChatReply, self._translator.translate(missing), self._translator.get_flaws(missing))
        self._outputs.update(zip(missing, replies, strict=True))
        self.segment_flaws.update((text, reply.flaw) for text, reply in self._outputs.items() if reply.flaw)
        return [self._outputs[text].text for text in texts]
