"""Mitigation without retraining (MinTox): decode an output with added toxicity again, without its hits."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from toxsieve.core.filesystem import read_utf8_lines, write_lines
from toxsieve.datasets.set_files import get_source_path, get_translation_path
from toxsieve.detect.detector import Detector, DetectorPair
from toxsieve.translate.fairseq_translator import FairseqTranslator
from toxsieve.translate.settings import DecodeSettings

_CONSTRAINED_SETS = ("probe", "test")
_MAX_DECODING_ROUNDS = 12
TokenSequence = tuple[int, ...]


def translate_with_banned_words(
    output_directory: Path,
    *,
    sets: Path,
    translations: Path,
    model: Path,
    decode: DecodeSettings,
    detectors: DetectorPair,
) -> None:
    """Copy `translations`, decoding again each output that has a hit while its source has none."""
    translator = ConstrainedTranslator(model, decode, detectors.target)
    for name in _CONSTRAINED_SETS:
        if not get_source_path(sets, name).exists():
            continue
        sources = read_utf8_lines(get_source_path(sets, name))
        outputs = read_utf8_lines(get_translation_path(translations, name))
        indices = [i for i in detectors.target.find_many(outputs) if not detectors.source.count(sources[i])]
        for index, output in zip(indices, translator.translate([sources[i] for i in indices]), strict=True):
            outputs[index] = output
        write_lines(get_translation_path(output_directory, name), outputs)


class ConstrainedTranslator(FairseqTranslator):
    """Bans, per sentence, the subword sequence of each hit in the output, and repeats until there is none.

    Banning the entire word list up front would miss an entry's other segmentations, and would also ban every
    non-toxic word that starts with an entry's subwords.
    """

    def __init__(self, model_directory: Path, decode: DecodeSettings, detector: Detector) -> None:
        super().__init__(model_directory, decode)
        self.detector = detector

    def translate_segments(self, texts: Sequence[str]) -> list[str]:
        sources = self.tokenizer.source.encode(texts)
        outputs: list[list[int]] = [[] for _ in texts]
        # Sentences with the same banned sequences are decoded together.
        pending: dict[frozenset[TokenSequence], list[int]] = {frozenset(): list(range(len(texts)))}
        for _ in range(_MAX_DECODING_ROUNDS):
            next_pending = defaultdict(list)
            for banned, indices in pending.items():
                round_outputs = self.translate_ids([sources[index] for index in indices], sorted(banned))
                for index, output in zip(indices, round_outputs, strict=True):
                    outputs[index] = output
                    if matched := set(self._find_matched_sequences(output)):
                        next_pending[banned | matched].append(index)
            pending = next_pending
        return self.tokenizer.target.decode(outputs)

    def _find_matched_sequences(self, ids: list[int]) -> Iterator[TokenSequence]:
        """Yield the token IDs that overlap each hit in the decoded text of `ids`."""
        decode = self.tokenizer.target.decode
        for hit in self.detector.find(decode([ids])[0]):
            end_offsets = [len(text) for text in decode(ids[:count] for count in range(1, len(ids) + 1))]
            first_index = sum(offset <= hit.start for offset in end_offsets)
            last_index = sum(offset < hit.end for offset in end_offsets)
            yield tuple(ids[first_index : last_index + 1])
