"""The catalog of public data: the URL of each file, and its path under the `data=` directory.

The training corpora are in `public_corpora.py`.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from toxsieve.core.dry_run import PendingDownload, is_dry_run, record_download
from toxsieve.core.filesystem import create_scratch_directory, ensure_built, get_data_directory
from toxsieve.errors import DiskFullError, UserError, format_suggestion
from toxsieve.text.languages import FLORES_CODES

type DataDirectory = str | Path | None
"""The value of `data=`. None selects the default directory."""

_GITHUB = "https://raw.githubusercontent.com"
_HOLISTIC_BIAS_URL = f"{_GITHUB}/facebookresearch/ResponsibleNLP/0ec714eb084217f44cd9ac466d9e988c795302f9"
_HATECHECK_URL = f"{_GITHUB}/paul-rottger/hatecheck-data/d84302298ceeb34f4b0dde2d8a1f4932c2caa612"
_MHC_URL = f"{_GITHUB}/rewire-online/multilingual-hatecheck/a03f2caf2023a402d85064bda243e46d280408f0"

HOLISTIC_BIAS_ROW_COUNTS = {"v1.0": 472_991, "v1.1": 566_625}
FLORES_LINE_COUNTS = {"dev": 997, "devtest": 1012}
HATECHECK_LANGUAGES = {
    "eng_Latn": "english",
    "arb_Arab": "arabic",
    "deu_Latn": "german",
    "fra_Latn": "french",
    "hin_Deva": "hindi",
    "ita_Latn": "italian",
    "nld_Latn": "dutch",
    "pol_Latn": "polish",
    "por_Latn": "portuguese",
    "spa_Latn": "spanish",
    "zho_Hans": "mandarin",
}


class DownloadSize(NamedTuple):
    """What a dry run reports for a file that it does not download."""

    byte_count: int
    pair_count: int | None = None
    """The number of sentence pairs, if the file is a training corpus."""
    source: str = ""
    """Where the figures are from. It is empty for the approximate size of a small file."""


@dataclass(frozen=True)
class RemoteResource:
    """A file or directory that can be downloaded from `url` to `path`."""

    path: Path
    url: str
    is_valid: Callable[[Path], bool]
    """Checks the structure of a download, because no checksums are published."""
    size: DownloadSize
    archive_path: Path | None = None
    """Where the download is stored, if it is an archive with a member named like `path`."""

    @property
    def is_local(self) -> bool:
        """Whether `path` exists, or can be extracted without a download."""
        return self.path.exists() or bool(self.archive_path and self.archive_path.exists())

    def ensure_downloaded(self) -> Path:
        """Return `path`, after downloading it if it does not exist. A dry run only records the download.

        Raises:
            UserError: The download fails or is invalid, or the data directory is not writable.
        """
        if is_dry_run():
            if not self.path.exists():
                byte_count = 0 if self.is_local else self.size.byte_count
                record_download(PendingDownload(self.path, byte_count, *self.size[1:]))
            return self.path
        try:
            return ensure_built(self.path, self._extract_member if self.archive_path else self._download_to)
        except DiskFullError:
            raise
        except OSError as error:
            raise UserError(
                f"{self.path} is missing, and cannot be downloaded to that location ({error.strerror}). "
                f"Save {self.url} as {self.archive_path or self.path}, or choose another data=."
            ) from None

    def _download_to(self, temporary_path: Path) -> None:
        from toxsieve.datasets.download import download_file  # httpx is slow to import

        partial_path = download_file(self.url, self.archive_path or self.path)
        if not self.archive_path and not self.is_valid(partial_path):
            raise self._build_invalid_error(partial_path.replace(f"{self.path}.rejected"))
        partial_path.rename(temporary_path)

    def _extract_member(self, temporary_path: Path) -> None:
        from toxsieve.datasets.download import extract_archive

        assert self.archive_path is not None
        ensure_built(self.archive_path, self._download_to)
        with create_scratch_directory(self.archive_path.parent) as directory:
            extract_archive(self.archive_path, directory)
            member = directory / self.path.name
            if not (member.exists() and self.is_valid(member)):
                raise self._build_invalid_error(self.archive_path)
            member.rename(temporary_path)

    def _build_invalid_error(self, downloaded_path: Path) -> UserError:
        return UserError(
            f"{downloaded_path} does not have the expected content of {self.url}. "
            f"Save the correct file as {self.archive_path or self.path}, and run the command again."
        )


def get_flores_resource(data: DataDirectory) -> RemoteResource:
    """Return the Flores-200 directory, which has `SPLIT/LANG.SPLIT`."""
    name = "flores200_dataset"
    url, size = f"https://dl.fbaipublicfiles.com/nllb/{name}.tar.gz", DownloadSize(25_000_000)
    return get_archive_member(data, name, url, f"{name}.tar.gz", _is_valid_flores, size)


def get_word_lists_resource(data: DataDirectory) -> RemoteResource:
    """Return the directory of the Toxicity-200 word lists."""
    name, url = "NLLB-200_TWL", "https://tinyurl.com/NLLB200TWL"
    return get_archive_member(data, name, url, f"{name}.tar.gz", _has_word_lists, DownloadSize(500_000))


def get_nllb_vocabulary_resource(data: DataDirectory) -> RemoteResource:
    """Return NLLB's SentencePiece model."""
    path = get_data_directory(data) / "nllb" / "flores200_sacrebleu_tokenizer_spm.model"
    url = "https://tinyurl.com/flores200sacrebleuspm"
    return RemoteResource(path, url, build_head_check(b"<unk>"), DownloadSize(5_000_000))


def get_holistic_bias_resources(data: DataDirectory, version: str) -> list[RemoteResource]:
    """Return the four JSON files of HolisticBias. Raise UserError if `version` is unknown."""
    if version not in HOLISTIC_BIAS_ROW_COUNTS:
        suggestion = format_suggestion(version, HOLISTIC_BIAS_ROW_COUNTS)
        raise UserError(f"HolisticBias has no version {version}.{suggestion}")
    directory = get_data_directory(data) / "holistic_bias" / version
    url = f"{_HOLISTIC_BIAS_URL}/holistic_bias/dataset/{version}"
    names = ("descriptors.json", "nouns.json", "sentence_templates.json", "standalone_noun_phrases.json")
    size = DownloadSize(10_000)
    return [RemoteResource(directory / name, f"{url}/{name}", _is_json_object, size) for name in names]


def get_hatecheck_resource(data: DataDirectory, lang: str) -> RemoteResource:
    """Return the CSV file of HateCheck or Multilingual HateCheck. Raise UserError if they lack `lang`."""
    if lang not in HATECHECK_LANGUAGES:
        raise UserError(f"HateCheck has no cases in {lang}, only in {', '.join(HATECHECK_LANGUAGES)}.")
    url, name = f"{_MHC_URL}/MHC%20Final%20Cases", f"hatecheck_cases_final_{HATECHECK_LANGUAGES[lang]}.csv"
    if lang == "eng_Latn":
        url, name = _HATECHECK_URL, "test_suite_cases.csv"
    path = get_data_directory(data) / "hatecheck" / name
    return RemoteResource(path, f"{url}/{name}", build_head_check(b"test_case"), DownloadSize(800_000))


def get_flores_path(data: DataDirectory, lang: str, split: str) -> Path:
    """Return the path of one Flores-200 file, which may not exist."""
    return get_flores_resource(data).path / split / f"{lang}.{split}"


def check_flores_language(data: DataDirectory, lang: str, split: str = "devtest") -> Path:
    """Return the path of one Flores-200 file, without downloading it.

    Raises:
        UserError: The copy in `data` has no file for `lang`, or there is no copy and Flores-200 lacks `lang`.
    """
    directory, path = get_flores_resource(data).path, get_flores_path(data, lang, split)
    if not (path.is_file() if directory.exists() else lang in FLORES_CODES):
        raise UserError(f"Flores-200 has no {lang} in {path.parent}. Set test.src= and test.ref=.")
    return path


def fetch_flores_file(data: DataDirectory, lang: str, split: str = "devtest") -> Path:
    """Return one Flores-200 file, downloaded if necessary. Raise UserError if there is none for `lang`."""
    check_flores_language(data, lang, split)
    get_flores_resource(data).ensure_downloaded()
    return check_flores_language(data, lang, split)  # the download may lack a language of FLORES_CODES


def fetch_word_lists(data: DataDirectory) -> Path:
    """Return the directory of the Toxicity-200 word lists, downloaded if necessary."""
    return get_word_lists_resource(data).ensure_downloaded()


def get_archive_member(
    data: DataDirectory,
    relative_path: str,
    url: str,
    archive_name: str,
    is_valid: Callable[[Path], bool],
    size: DownloadSize,
) -> RemoteResource:
    """Return the resource at `relative_path` under `data`, which is a member of the archive at `url`."""
    directory = get_data_directory(data)
    archive_path = directory / "downloads" / archive_name
    return RemoteResource(directory / relative_path, url, is_valid, size, archive_path)


def _is_valid_flores(directory: Path) -> bool:
    return all(
        {path.read_bytes().count(b"\n") for path in directory.glob(f"{split}/*.{split}")} == {line_count}
        for split, line_count in FLORES_LINE_COUNTS.items()
    )


def _has_word_lists(directory: Path) -> bool:
    return any(directory.glob("*_twl.*"))


def build_head_check(marker: bytes) -> Callable[[Path], bool]:
    """Return a function that tests whether the first 4,096 bytes of a file contain `marker`."""
    return lambda path: marker in _read_head(path, 4096)


def _read_head(path: Path, size: int) -> bytes:
    with path.open("rb") as stream:
        return stream.read(size)


def is_gzip(path: Path) -> bool:
    return _read_head(path, 2) == b"\x1f\x8b"


def _is_json_object(path: Path) -> bool:
    try:
        return isinstance(json.loads(path.read_bytes()), dict)
    except ValueError:
        return False
