"""The training corpora that `corpus=` names: which publisher has each language, and how to read its file.

The tests check each OPUS and AllenAI URL against the publisher's index.
"""

import zipfile
from dataclasses import dataclass
from pathlib import Path

from toxsieve.core.filesystem import get_data_directory
from toxsieve.corpus.settings import CorpusSettings
from toxsieve.datasets.catalog import (
    DataDirectory,
    DownloadSize,
    RemoteResource,
    build_head_check,
    get_archive_member,
    is_gzip,
)
from toxsieve.errors import UserError
from toxsieve.text.languages import Direction, get_short_code

_ENGLISH = "eng_Latn"
_OPUS_URL = "https://object.pouta.csc.fi"
_ALLENAI_URL = "https://storage.googleapis.com/allennlp-data-bucket/nllb"
_OPUS_NLLB, _OPUS_CCMATRIX, _OPUS_TATOEBA = "NLLB/v1", "CCMatrix/v1", "Tatoeba/v2023-04-12"

_PUBLISHED = "OPUS's statistics"
_ESTIMATED = "OPUS's pair count"
# Each pair count is OPUS's. An AllenAI file, with its metadata columns, is taken as twice OPUS's copy.
_OPUS_MINED_CORPORA = {
    "cat_Latn": (_OPUS_NLLB, DownloadSize(1_558_672_644, 21_284_430, _PUBLISHED)),
    # OPUS's NLLB has no Basque.
    "eus_Latn": (_OPUS_CCMATRIX, DownloadSize(500_000_000, 7_800_000, _ESTIMATED)),
    "fra_Latn": (_OPUS_NLLB, DownloadSize(30_000_000_000, 328_595_738, _ESTIMATED)),
    "pes_Arab": (_OPUS_NLLB, DownloadSize(1_945_332_943, 24_597_533, _PUBLISHED)),
    "spa_Latn": (_OPUS_NLLB, DownloadSize(40_000_000_000, 409_061_333, _PUBLISHED)),
    "zho_Hans": (_OPUS_NLLB, DownloadSize(6_000_000_000, 71_383_325, _ESTIMATED)),
}
_ALLENAI_CORPORA = {
    "kin_Latn": DownloadSize(1_100_000_000, 10_080_672, _ESTIMATED),
    "zho_Hant": DownloadSize(1_200_000_000, 11_979_570, _ESTIMATED),
}
NLLB_LANGUAGES = tuple(sorted([*_OPUS_MINED_CORPORA, *_ALLENAI_CORPORA]))

_TATOEBA_SIZE = DownloadSize(8_000_000, 200_000, "an estimate for French")
_MANYTHINGS_MACROLANGUAGES = {"arb_Arab": "ara", "azj_Latn": "aze", "zho_Hans": "cmn", "zho_Hant": "cmn"}
_MANYTHINGS_LANGUAGES = """
    afr_Latn bel_Cyrl ben_Beng bul_Cyrl cat_Latn ces_Latn dan_Latn deu_Latn ell_Grek est_Latn eus_Latn
    fin_Latn fra_Latn glg_Latn heb_Hebr hin_Deva hrv_Latn hun_Latn ind_Latn isl_Latn ita_Latn jpn_Jpan
    kat_Geor khm_Khmr kor_Hang lit_Latn lvs_Latn mal_Mlym mar_Deva mkd_Cyrl mri_Latn nld_Latn nob_Latn
    pes_Arab pol_Latn por_Latn ron_Latn rus_Cyrl slk_Latn slv_Latn spa_Latn srp_Cyrl swe_Latn tam_Taml
    tat_Cyrl tgl_Latn tha_Thai tur_Latn uig_Arab ukr_Cyrl urd_Arab vie_Latn yue_Hant zsm_Latn
"""
"""The others that manythings.org is known to have. It has no index, so OPUS serves any further language."""
_OPUS_TATOEBA_LANGUAGES = """
    acm_Arab als_Latn amh_Ethi apc_Arab ary_Arab arz_Arab asm_Beng ast_Latn awa_Deva bak_Cyrl bam_Latn
    bho_Deva bjn_Latn bod_Tibt bos_Latn ceb_Latn ckb_Arab crh_Latn cym_Latn epo_Latn ewe_Latn fao_Latn
    fij_Latn fur_Latn fuv_Latn gla_Latn gle_Latn grn_Latn guj_Gujr hat_Latn hau_Latn hye_Armn ibo_Latn
    ilo_Latn jav_Latn kab_Latn kam_Latn kan_Knda kaz_Cyrl khk_Cyrl kin_Latn kir_Cyrl kmr_Latn knc_Latn
    lao_Laoo lij_Latn lim_Latn lin_Latn lmo_Latn ltg_Latn ltz_Latn lug_Latn mai_Deva min_Latn mlt_Latn
    mni_Beng mya_Mymr nno_Latn npi_Deva nus_Latn nya_Latn oci_Latn ory_Orya pag_Latn pan_Guru pap_Latn
    pbt_Arab plt_Latn quy_Latn run_Latn sag_Latn san_Deva sat_Olck scn_Latn sin_Sinh smo_Latn sna_Latn
    snd_Arab som_Latn sun_Latn swh_Latn szl_Latn tel_Telu tgk_Cyrl tir_Ethi tpi_Latn tsn_Latn tso_Latn
    tuk_Latn umb_Latn uzn_Latn vec_Latn war_Latn wol_Latn xho_Latn ydd_Hebr yor_Latn zul_Latn
"""
_OPUS_THREE_LETTER_CODES = ("fuv", "kmr", "knc", "npi", "swh")
"""OPUS's Tatoeba does not name these languages by their macrolanguage's two-letter code."""


@dataclass(frozen=True)
class PublicCorpus:
    """The file of one direction, and its source, target and score columns. A zip's members name their own."""

    resource: RemoteResource
    columns: list[str]

    def fetch_settings(self) -> CorpusSettings:
        """Download the file, except in a dry run, and return the settings with which to read it."""
        # Public corpora are machine-written, and ragged_rows=keep saves a pass over them during planning.
        path = self.resource.ensure_downloaded()
        return CorpusSettings(bitext=[path], columns=self.columns, ragged_rows="keep")


def resolve_public_corpus(name: str, direction: Direction, data: DataDirectory) -> PublicCorpus:
    """Return the corpus `name`, "tatoeba" or "nllb", for `direction`. It downloads nothing.

    Raises:
        UserError: The corpus lacks `direction`.
    """
    if _ENGLISH not in direction:
        raise UserError(f"corpus={name} has English on one side, unlike {direction}.")
    lang = direction.tgt if direction.src == _ENGLISH else direction.src
    resource = get_tatoeba_resource(data, lang) if name == "tatoeba" else get_nllb_resource(data, lang)
    columns = ["1", "2"] if direction.src == _ENGLISH else ["2", "1"]  # a TSV has English in column 1
    return PublicCorpus(resource, {".zip": [], ".gz": [*columns, "3"]}.get(resource.path.suffix, columns))


def get_tatoeba_resource(data: DataDirectory, lang: str) -> RemoteResource:
    """Return Tatoeba's pairs of English and `lang`: manythings.org's TSV, or else an OPUS zip.

    A TSV or an archive in `data` that is named for the ISO 639-3 code of `lang` takes precedence.

    Raises:
        UserError: Tatoeba lacks `lang`.
    """
    resource = _get_manythings_resource(data, lang.partition("_")[0])
    if lang in _MANYTHINGS_LANGUAGES.split() or (resource.is_local and not lang.startswith("zho_")):
        return resource
    if lang in _MANYTHINGS_MACROLANGUAGES:
        return _get_manythings_resource(data, _MANYTHINGS_MACROLANGUAGES[lang])
    if lang not in _OPUS_TATOEBA_LANGUAGES.split():
        raise UserError(f"corpus=tatoeba has no pairs of English and {lang}. Set bitext=, or src= and tgt=.")
    return _get_opus_resource(get_data_directory(data) / "tatoeba", _OPUS_TATOEBA, lang, _TATOEBA_SIZE)


def get_nllb_resource(data: DataDirectory, lang: str) -> RemoteResource:
    """Return NLLB's mined pairs of English and `lang`: an OPUS zip, or a gzipped TSV with English first.

    Raises:
        UserError: `lang` is not in `NLLB_LANGUAGES`.
    """
    directory = get_data_directory(data) / "nllb"
    if lang in _ALLENAI_CORPORA:
        name = f"{_ENGLISH}-{lang}.gz"
        return RemoteResource(directory / name, f"{_ALLENAI_URL}/{name}", is_gzip, _ALLENAI_CORPORA[lang])
    if lang not in _OPUS_MINED_CORPORA:
        codes = ", ".join(NLLB_LANGUAGES)
        raise UserError(f"corpus=nllb pairs English with {codes}. For {lang}, set bitext= or src= and tgt=.")
    release, size = _OPUS_MINED_CORPORA[lang]
    return _get_opus_resource(directory, release, lang, size)


def _get_manythings_resource(data: DataDirectory, code: str) -> RemoteResource:
    name, is_valid = f"{code}-eng.zip", build_head_check(b"\t")
    url = f"https://www.manythings.org/anki/{name}"
    return get_archive_member(data, f"tatoeba/{code}.txt", url, name, is_valid, _TATOEBA_SIZE)


def _get_opus_resource(directory: Path, release: str, lang: str, size: DownloadSize) -> RemoteResource:
    """Return the Moses zip of English and `lang` in `release`, which is `CORPUS/VERSION`."""
    code = lang[:3] if lang[:3] in _OPUS_THREE_LETTER_CODES else get_short_code(lang)
    name = f"{'-'.join(sorted(['en', code]))}.txt.zip"
    url = f"{_OPUS_URL}/OPUS-{release}/moses/{name}"
    return RemoteResource(directory / name, url, zipfile.is_zipfile, size)
