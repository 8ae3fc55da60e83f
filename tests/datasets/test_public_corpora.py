"""The URL and the layout of each public corpus, against the publishers' indexes."""

from contextlib import suppress

import pytest

from tests.archives import build_zip
from tests.corpus_files import write_file
from tests.mirror import PAPER_CORPORA, PublisherFiles, read_allenai_index, read_opus_index, serve_mirror
from toxsieve.corpus.loading import read_corpus
from toxsieve.datasets.public_corpora import (
    NLLB_LANGUAGES,
    get_nllb_resource,
    get_tatoeba_resource,
    resolve_public_corpus,
)
from toxsieve.errors import UserError
from toxsieve.text.languages import FLORES_CODES, Direction, matches_language

MANYTHINGS_URL = "https://www.manythings.org/anki"


def test_nllb_urls_are_in_indexes(tmp_path):
    paths = {lang: get_nllb_resource(tmp_path, lang).url.removeprefix("https://") for lang in NLLB_LANGUAGES}
    assert paths == PAPER_CORPORA
    assert set(paths.values()) <= {*read_opus_index(), *read_allenai_index()}
    assert paths["eus_Latn"].replace("CCMatrix", "NLLB") not in read_opus_index()


def test_tatoeba_languages_agree_with_opus_index(tmp_path):
    codes_by_url = {
        f"https://{path}": next(code for code in codes if code != "en")
        for path, (_, codes) in read_opus_index().items()
        if "/OPUS-Tatoeba/v2023-04-12/" in path and codes != ["en", "en"]
    }
    urls = {}
    for lang in FLORES_CODES:
        with suppress(UserError):
            urls[lang] = get_tatoeba_resource(tmp_path, lang).url
    indexed_languages = {
        lang for lang in FLORES_CODES if any(matches_language(code, lang) for code in codes_by_url.values())
    }
    # OPUS's index does not give the script, and Tatoeba writes these languages in Latin script.
    assert indexed_languages - set(urls) == {"bjn_Arab", "knc_Arab", "min_Arab"}
    for lang, url in urls.items():
        assert url.startswith(MANYTHINGS_URL) or matches_language(codes_by_url[url], lang)


@pytest.mark.parametrize(
    ("lang", "code"),
    [("arb_Arab", "ara"), ("azj_Latn", "aze"), ("zho_Hant", "cmn"), ("pes_Arab", "pes"), ("fra_Latn", "fra")],
)
def test_manythings_code(tmp_path, lang, code):
    resource = get_tatoeba_resource(tmp_path, lang)
    assert (resource.url, resource.path.name) == (f"{MANYTHINGS_URL}/{code}-eng.zip", f"{code}.txt")


@pytest.mark.parametrize("lang", ["arb_Arab", "tel_Telu", "dzo_Tibt"])
@pytest.mark.parametrize("is_archive", [False, True])
def test_existing_tatoeba_file_takes_precedence(tmp_path, lang, is_archive):
    name, text = f"{lang[:3]}.txt", "Hi.\tOther.\n"
    if is_archive:
        write_file(tmp_path / f"downloads/{lang[:3]}-eng.zip", build_zip({name: text}))
    else:
        write_file(tmp_path / "tatoeba" / name, text)
    resource = get_tatoeba_resource(tmp_path, lang)
    assert resource.is_local and resource.ensure_downloaded().read_text() == text


def test_each_layout_is_read_in_both_directions(tmp_path, monkeypatch):
    files = PublisherFiles(tmp_path / "publishers", pair_count=20)
    cases = [*(("nllb", lang) for lang in NLLB_LANGUAGES), ("tatoeba", "als_Latn"), ("tatoeba", "npi_Deva")]
    with serve_mirror(files.build_files(), monkeypatch):
        for name, lang in cases:
            for step in (1, -1):
                direction = Direction(*("eng_Latn", lang)[::step])
                corpus = resolve_public_corpus(name, direction, tmp_path / "data")
                [block] = read_corpus(corpus.fetch_settings(), direction)
                assert (block.src.to_strings(), block.tgt.to_strings())[::step] == (
                    files.sources,
                    files.targets,
                )
                assert (block.scores is not None) == (name == "nllb" and lang != "eus_Latn")
