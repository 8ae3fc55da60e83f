"""Resolution of `src=`, `tgt=` and `bitext=`, with wildcards and stopes' corpus lists, to corpora."""

import fnmatch
import io
import re
from collections import Counter
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from toxsieve.core.filesystem import COMPRESSION_SUFFIXES
from toxsieve.corpus.block_assembly import require_declared_direction
from toxsieve.corpus.blocks import Block, Chunk, ReaderContext, ReadTrace
from toxsieve.corpus.column_values import ColumnRequest
from toxsieve.corpus.readers.dispatch import read_bitext, read_file_pair
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.errors import UserError
from toxsieve.text.encodings import resolve_encoding, select_per_file_encodings
from toxsieve.text.file_formats import STOPES, get_suffix_format
from toxsieve.text.languages import Direction, matches_language
from toxsieve.text.line_reader import read_lines
from toxsieve.text.streams import (
    STDIN_PATH,
    check_input_file,
    expand_path_pattern,
    get_display_name,
    resolve_placeholders,
)

_FULL_CHECK_MAX_BYTES = 20_000_000
_WILDCARD = re.compile(r"(\*+|\?|\[!?\]?[^]]*\])")
_IGNORED_NAME_TOKENS = {"src", "source", "tgt", "trg", "target", "ref", *COMPRESSION_SUFFIXES}


@dataclass(frozen=True)
class Corpus:
    """The files of one corpus, and the settings with which to read them."""

    name: str
    files: list[Path]
    """A source file and a target file, or one file with both sides."""
    settings: CorpusSettings
    list_path: Path | None = None
    """The stopes corpus list that names the files, if any."""
    uses_scores: bool = False
    """See `ReaderContext.uses_scores`."""
    is_reordered: bool = False
    """Whether wildcards paired its files differently from their sorted order."""
    resolved_encodings: list[str] | None = None
    """The encoding of each file, which overrides `settings.encoding`."""
    side_files: dict[str, Path] = field(default_factory=dict)
    """The file of each additional column, line-aligned with `files`."""
    column_request: ColumnRequest = field(default_factory=ColumnRequest)
    keeps_rows: bool = False
    """See `ReaderContext.keeps_rows`."""

    @property
    def encodings(self) -> list[str]:
        """The encoding of each file, or "" where the user has specified none."""
        return self.resolved_encodings or [
            resolve_encoding(path, self.settings.encoding, default="") for path in self.files
        ]

    def iterate_chunks(self, direction: Direction, trace: ReadTrace | None = None) -> Generator[Chunk]:
        """Yield the corpus as unparsed chunks. The readers record their observations in `trace`."""
        file_name, trace = get_display_name(self.files[0]), trace or ReadTrace()
        context = ReaderContext(
            self.name,
            file_name,
            direction,
            self.settings,
            self.uses_scores,
            trace,
            self.column_request,
            self.keeps_rows,
        )
        if len(self.files) == 1:
            chunks = read_bitext(context, self.files[0], self.encodings[0])
            yield from require_declared_direction(context, chunks)
        else:
            yield from read_file_pair(context, self.files, self.encodings, self.side_files)

    def build_no_pairs_error(self) -> UserError:
        return UserError(f"There are no sentence pairs in {' and '.join(map(get_display_name, self.files))}.")


def find_corpora(
    settings: CorpusSettings,
    direction: Direction,
    uses_scores: bool = True,
    column_request: ColumnRequest | None = None,
) -> list[Corpus]:
    """Return the corpora that `settings` specify for `direction`, each with a unique name.

    Args:
        uses_scores: Whether the caller has a score threshold. If not, several score columns are no error.
        column_request: The additional columns to read.

    Raises:
        UserError: There is no corpus, a file is missing or unpaired, or a stopes corpus list is invalid.
    """
    for name, paths in settings.side_files.items():
        if len(paths) != len(settings.src):
            raise UserError(
                f"side_files.{name} adds a column to text files, so it needs one file for each of src=. "
                f"There are {len(paths)} and {len(settings.src)}."
            )
    corpora = []
    for index, (src_pattern, tgt_pattern) in enumerate(zip(settings.src, settings.tgt, strict=True)):
        pairs = pair_wildcard_matches(src_pattern, tgt_pattern, direction)
        side_paths = {
            name.lower(): dict(
                pair_wildcard_matches(src_pattern, paths[index], direction, f"side_files.{name}")
            )
            for name, paths in settings.side_files.items()
        }
        for (src, tgt), sorted_tgt in zip(pairs, expand_path_pattern(tgt_pattern, direction), strict=True):
            corpus = Corpus(src.name, [src, tgt], settings, is_reordered=tgt != sorted_tgt)
            corpora.append(
                replace(corpus, side_files={name: paths[src] for name, paths in side_paths.items()})
            )
    for path in (path for pattern in settings.bitext for path in expand_path_pattern(pattern, direction)):
        if settings.format == STOPES.name or (not settings.format and get_suffix_format(path) is STOPES):
            corpora += _iterate_stopes_corpora(path, direction, settings)
        else:
            corpora.append(Corpus(path.name, [path], settings))
    _check_files(corpora)
    name_counts: Counter[str] = Counter()
    for index, corpus in enumerate(corpora):
        name = corpus.name.encode(errors="replace").decode()  # a file name need not be UTF-8
        name_counts[name] += 1
        unique_name = name if name_counts[name] == 1 else f"{name} ({name_counts[name]})"
        corpora[index] = replace(
            corpus,
            name=unique_name,
            uses_scores=uses_scores,
            column_request=column_request or ColumnRequest(),
        )
    return corpora


def list_corpus_files(settings: CorpusSettings, direction: Direction) -> list[Path]:
    """Return every file that reading the corpora opens, including stopes corpus lists."""
    paths = (
        path
        for item in find_corpora(settings, direction)
        for path in (item.list_path, *item.files, *item.side_files.values())
    )
    return list(dict.fromkeys(filter(None, paths)))


def read_corpus(
    settings: CorpusSettings, direction: Direction, column_request: ColumnRequest | None = None
) -> Iterator[Block]:
    """Yield the non-empty blocks of all corpora in order, parsed in this process.

    Raises:
        UserError: A corpus is missing, invalid or has no pairs.
    """
    for corpus in find_corpora(settings, direction, uses_scores=False, column_request=column_request):
        yield from _iterate_blocks(corpus, direction)


def check_corpus(settings: CorpusSettings, direction: Direction, uses_scores: bool = True) -> bool:
    """Parse the first block of each corpus, or all blocks of a small one. Return whether any has scores.

    Raises:
        UserError: A corpus is missing, invalid, has no pairs, or cannot be read twice.
    """
    corpora = find_corpora(settings, direction, uses_scores)
    return any([block.scores is not None for block in _iterate_checked_blocks(corpora, direction)])


def check_columns(corpora: list[Corpus], direction: Direction, request: ColumnRequest) -> None:
    """Parse the columns of `request` in the blocks that `check_corpus` parses.

    Raises:
        UserError: No corpus has one of the columns, or a numeric one has other text.
    """
    corpora = [
        replace(corpus, column_request=request, uses_scores="score" in request.names) for corpus in corpora
    ]
    request.check_available(
        name for block in _iterate_checked_blocks(corpora, direction) for name in block.column_names
    )


def _iterate_checked_blocks(corpora: list[Corpus], direction: Direction) -> Iterator[Block]:
    for corpus in corpora:
        if not all(path.is_file() for path in (*corpus.files, *corpus.side_files.values())):
            raise UserError(f"{corpus.name} cannot be read from a pipe: this command reads it repeatedly.")
        is_small = sum(path.stat().st_size for path in corpus.files) < _FULL_CHECK_MAX_BYTES
        yield from islice(_iterate_blocks(corpus, direction), None if is_small else 1)


def _iterate_blocks(corpus: Corpus, direction: Direction) -> Iterator[Block]:
    is_empty = True
    for chunk in corpus.iterate_chunks(direction):
        if block := chunk():
            is_empty = False
            yield block
    if is_empty:
        raise corpus.build_no_pairs_error()


def _check_files(corpora: list[Corpus]) -> None:
    if not corpora:
        raise UserError("No corpus is given. Specify two text files with src= and tgt=, or one with bitext=.")
    paths = [path for corpus in corpora for path in corpus.files]
    if paths.count(STDIN_PATH) > 1:
        raise UserError("Standard input can be read only once.")
    for path in paths:
        check_input_file(path)
    for files in (corpus.files for corpus in corpora):
        if len(files) == 2 and STDIN_PATH not in files and files[0].samefile(files[1]):
            raise UserError(f"The source and the target are the same file, {files[0]}.")


def pair_wildcard_matches(
    src: Path, tgt: Path, direction: Direction, key: str = "tgt"
) -> list[tuple[Path, Path]]:
    """Return the (source, target) files whose wildcards matched the same text, in the sources' order.

    If the texts differ, tokens that name a side are ignored, so `en/*` and `fr/*` pair `a.en` with `a.fr`.
    `key` is the setting whose value is `tgt`.

    Raises:
        UserError: A file has no counterpart, or more than one.
    """
    patterns = (src, tgt)
    matches = [expand_path_pattern(pattern, direction) for pattern in patterns]
    for paths in matches:
        check_input_file(paths[0])
    sources, targets = (
        {path: _get_wildcard_text(resolve_placeholders(str(pattern), direction), path) for path in paths}
        for pattern, paths in zip(patterns, matches, strict=True)
    )
    if len(sources) == len(targets) == 1 and None in (*sources.values(), *targets.values()):
        return [(matches[0][0], matches[1][0])]
    if set(sources.values()) != set(targets.values()):
        sources, targets = (
            {path: text and _remove_side_tokens(text, direction) for path, text in texts.items()}
            for texts in (sources, targets)
        )
    for texts, other_texts, other_key in (
        (sources, targets, f"{key}={tgt}"),
        (targets, sources, f"src={src}"),
    ):
        unmatched_texts = set(other_texts.values())
        for path, text in texts.items():
            if text not in unmatched_texts:
                raise UserError(
                    f"{path} has no counterpart among the files of {other_key}. Files are paired by the text "
                    "that the wildcards match. Add the missing file, or list the files in order, as in "
                    "src=[a.en,b.en] tgt=[a.fr,b.fr]."
                )
            unmatched_texts.remove(text)
    target_by_text = {text: path for path, text in targets.items()}
    return [(path, target_by_text[text]) for path, text in sources.items()]


def _get_wildcard_text(pattern: str, path: Path) -> str | None:
    """Return what the wildcards of `pattern` matched in `path`, or None if the pattern is a literal path."""
    if str(path) == pattern:
        return None
    expression = "".join(
        f"({fnmatch.translate(token)[:-2]})" if index % 2 else re.escape(token)  # without the end anchor
        for index, token in enumerate(_WILDCARD.split(pattern))
    )
    match = re.fullmatch(expression, str(path))
    return "/".join(match.groups()) if match else None


def _remove_side_tokens(text: str, direction: Direction) -> str:
    """Return the lower-case tokens of `text`, except language codes, side names and compression suffixes."""
    for language in direction:
        text = text.replace(language, "")
    return " ".join(
        token
        for token in re.findall(r"[^\W_]+", text.lower())
        if token not in _IGNORED_NAME_TOKENS and not any(matches_language(token, code) for code in direction)
    )


def _iterate_stopes_corpora(path: Path, direction: Direction, settings: CorpusSettings) -> Iterator[Corpus]:
    """Yield the corpora that a stopes corpus list has for `direction`, or otherwise for its reverse."""
    groups = _read_stopes_list(path, settings)
    for is_reversed, languages in ((False, direction), (True, Direction(direction.tgt, direction.src))):
        columns = ["3", "2", "1"] if is_reversed else ["2", "3", "1"]
        tsv_settings = replace(settings, format="tsv", header=False, columns=columns)
        keys = [key for key in groups if all(map(matches_language, key.partition("-")[::2], languages))]
        for group in (groups[key] for key in keys):
            if not isinstance(group, dict):
                raise UserError(f"{path}: expected a name for each corpus under {languages}.")
            for name, entry in group.items():
                files = _get_stopes_files(path, name, entry)
                yield Corpus(str(name), files[::-1] if is_reversed else files, tsv_settings, path)
        if keys:
            return
    raise UserError(f"{path} has no corpus for {direction}. It has: {', '.join(groups) or 'none'}.")


def _read_stopes_list(path: Path, settings: CorpusSettings) -> dict[str, object]:
    """Return the non-empty groups in a YAML file of `direction: {name: {src, tgt} or {tsv}}`."""
    import yaml
    from omegaconf import OmegaConf  # slow to import
    from omegaconf.errors import OmegaConfBaseException

    text = "\n".join(read_lines(path, select_per_file_encodings(settings.encoding)))
    try:  # PyYAML alone would silently discard one of two corpora with the same name
        content = OmegaConf.to_container(OmegaConf.load(io.StringIO(text)))
    except (yaml.YAMLError, OmegaConfBaseException, OSError) as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} is not a corpus list. Expected a mapping of each direction to its corpora.")
    return {str(key): group for key, group in content.items() if group}


def _get_stopes_files(list_path: Path, name: str, entry: object) -> list[Path]:
    values = {key: entry[key] for key in ("src", "tgt", "tsv") if isinstance(entry, dict) and entry.get(key)}
    if list(values) not in (["src", "tgt"], ["tsv"]):
        raise UserError(f"{list_path}: the corpus {name} needs src and tgt, or tsv.")
    paths = [Path(str(value)).expanduser() for value in values.values()]
    # stopes resolves a relative path in the working directory, but the list's directory is equally likely.
    return [path if path.exists() else list_path.parent / path for path in paths]
