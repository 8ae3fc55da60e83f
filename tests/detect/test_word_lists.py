import base64
import zipfile

import pytest

from tests.archives import build_zip
from toxsieve import Detector, UserError
from toxsieve.detect.word_lists import list_available_languages, read_custom_entries, read_word_list

# `zip -P PASSWORD` of a fra_Latn_twl.txt that holds "andouille" and "crétin": zipfile cannot encrypt.
ENCRYPTED_ZIP = base64.b64decode("""
UEsDBAoACQAAAKSCIl6sq3HjHgAAABIAAAAQAAAAZnJhX0xhdG5fdHdsLnR4dJ3FekQ7A3ey79J0
GfFVKS6SUTa+6ipKD8Lj9R8DhVBLBwisq3HjHgAAABIAAABQSwECHgMKAAkAAACkgiJerKtx4x4A
AAASAAAAEAAAAAAAAAABAAAApIEAAAAAZnJhX0xhdG5fdHdsLnR4dFBLBQYAAAAAAQABAD4AAABc
AAAAAAA=
""")


def write_file(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


@pytest.mark.parametrize("text", ["twit\noaf\n", "\ufefftwit\r\noaf", "\n twit\t\n\noaf\ntwit\n"])
def test_bom_crlf_blank_and_repeated_lines_are_ignored(tmp_path, text):
    write_file(tmp_path / "eng_Latn_twl.txt", text)
    assert Detector.load("en", str(tmp_path)).find_many(["twit oaf", ""]) == {0: ("twit", "oaf")}


@pytest.mark.parametrize("lists_name", ["all.zip", ".", "NLLB-200_TWL"])
def test_encrypted_and_nested_zips_are_read(tmp_path, lists_name):
    write_file(tmp_path / "NLLB-200_TWL/fra_Latn_twl.zip", ENCRYPTED_ZIP)
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("NLLB-200_TWL/fra_Latn_twl.zip", ENCRYPTED_ZIP)
        archive.writestr("__MACOSX/NLLB-200_TWL/._fra_Latn_twl.zip", "")
    assert list_available_languages(tmp_path / lists_name) == ("fra_Latn",)
    assert read_word_list("fra_Latn", tmp_path / lists_name) == ["andouille", "crétin"]


@pytest.mark.parametrize("name", ["FRA_LATN_TWL.TXT", "fra_Latn_twl.txt.txt"])
def test_windows_file_names_and_zip_paths_are_accepted(tmp_path, name):
    content = "\ufeffpatate\r\ncrétin\r\n"
    write_file(tmp_path / "lists" / name, content)
    write_file(tmp_path / "L.ZIP", build_zip({f"My lists\\{name}": content}))
    assert read_word_list("fra_Latn", tmp_path / "lists") == read_word_list("fra_Latn", tmp_path / "L.ZIP")
    assert read_custom_entries("fra_Latn", tmp_path / "lists") == read_word_list(
        "fra_Latn", tmp_path / "lists"
    )
    assert read_word_list("fra_Latn", tmp_path / "lists") == ["patate", "crétin"]


def test_csv_needs_a_single_column(tmp_path):
    write_file(tmp_path / "FR.CSV", 'patate;;\r\n"va, ""donc""";;\r\n')
    assert read_custom_entries("fra_Latn", tmp_path) == ["patate", 'va, "donc"']
    for name, text in [("a.csv", "patate\nnavet,mild\n"), ("a.txt", "patate\t\nnavet\tmild\n")]:
        with pytest.raises(UserError, match="line 2 has several columns"):
            read_custom_entries("fra_Latn", write_file(tmp_path / name, text))


@pytest.mark.parametrize("header", ["word", "\nTerms", "Toxic words:", '"entry";;'])
def test_header_is_rejected(tmp_path, header):
    with pytest.raises(UserError, match=r"fr.csv begins with '.*', which looks like a header"):
        read_custom_entries("fra_Latn", write_file(tmp_path / "fr.csv", f"{header}\npatate\n"))
    write_file(tmp_path / "eng_Latn_twl.txt", "Word\noaf\n")
    with pytest.raises(UserError, match="looks like a header"):
        read_word_list("eng_Latn", tmp_path)
    assert read_custom_entries("eng_Latn", write_file(tmp_path / "source.txt", "wordy\nword\n")) == [
        "wordy",
        "word",
    ]


def test_global_encoding_applies_to_text_files_but_not_to_zips(tmp_path):
    write_file(tmp_path / "fra_Latn_twl.zip", ENCRYPTED_ZIP)
    add = write_file(tmp_path / "add.txt", "bêta".encode("cp1252"))
    assert Detector.load("fr", tmp_path, add=add, encoding="cp1252").entries == (
        "andouille",
        "crétin",
        "bêta",
    )


def test_text_file_overrides_its_zip(tmp_path):
    write_file(tmp_path / "fra_Latn_twl.zip", ENCRYPTED_ZIP)
    write_file(tmp_path / "fra_Latn_twl.txt", "patate\n\npatate\n")
    assert read_word_list("fra_Latn", tmp_path) == ["patate", "", "patate"]


@pytest.mark.parametrize(
    "content",
    [b"", ENCRYPTED_ZIP[:-30], ENCRYPTED_ZIP[:60] + b"x" + ENCRYPTED_ZIP[61:]],
    ids=["empty", "truncated", "damaged"],
)
def test_damaged_zip_raises_user_error(tmp_path, content):
    write_file(tmp_path / "fra_Latn_twl.zip", content)
    with pytest.raises(UserError, match=r"fra_Latn_twl\.zip cannot be read"):
        Detector.load("fra_Latn", tmp_path)


def test_santali_falls_back_to_the_bengali_script_list_with_a_warning(tmp_path, caplog):
    write_file(tmp_path / "sat_Beng_twl.txt", "বোকা\n")
    assert Detector.load("sat_Beng", tmp_path).count("বোকা") == 1 and not caplog.text
    assert Detector.load("sat_Olck", tmp_path).count("বোকা") == 1 and "no Ol Chiki" in caplog.text


def test_added_and_allowed_entries_are_read_from_every_source(tmp_path):
    lists = write_file(tmp_path / "lists/eng_Latn_twl.txt", "twit\n").parent
    directory = write_file(tmp_path / "source/en.txt", "oaf\n").parent
    write_file(directory / "fra_Latn.txt", "patate\n")
    for source in (["oaf"], directory / "en.txt", directory, str(directory)):
        assert Detector.load("eng_Latn", lists, add=source).entries == ("twit", "oaf")
        assert Detector.load("eng_Latn", lists, allow=source).allow == ("oaf",)
    write_file(directory / "my words.txt", "clod\n")
    for source, message in [
        (directory, "not named for a language"),
        (tmp_path, "no file"),
        ("absent.txt", "absent"),
    ]:
        with pytest.raises(UserError, match=message):
            Detector.load("eng_Latn", lists, add=source)


@pytest.mark.parametrize(
    ("lang", "lists_name", "message"),
    [
        ("fra_Latn", "lists", "no word list for fra_Latn. It has: deu_Latn, eng_Latn"),
        ("zho_Hant", "lists", "Did you mean zho_Hans"),
        ("eng_Ltn", "lists", "Did you mean eng_Latn"),
        ("eng_Latn", "lists", "eng_Latn_twl.txt is empty"),
        ("deu_Latn", "lists", "line 2"),
        ("eng_Latn", "absent", "do not exist"),
        ("eng_Latn", ".", "contains no word lists"),
        ("eng_Latn", "lists/eng_Latn_twl.txt", "Set lists= to a directory"),
    ],
)
def test_missing_or_invalid_list_raises_user_error(tmp_path, lang, lists_name, message):
    write_file(tmp_path / "lists/eng_Latn_twl.txt", "\ufeff\r\n \n")
    write_file(tmp_path / "lists/zho_Hans_twl.txt", "笨蛋\n")
    write_file(tmp_path / "lists/deu_Latn_twl.txt", "Depp\nGroßmaul\n".encode("latin-1"))
    with pytest.raises(UserError, match=message):
        Detector.load(lang, tmp_path / lists_name)


def test_every_entry_of_toxicity_200_matches_itself(lists, force_prefilter):
    assert (
        len(list_available_languages(lists)) >= 200
        and Detector.load("fr").entries == Detector.load("fr", lists).entries
    )
    for lang in list_available_languages(lists):
        detector = Detector.load(lang, lists)
        lines = [f"1 {entry}!" for entry in detector.entries]
        entries_by_line = detector.find_many(lines)
        missed = [
            entry
            for index, entry in enumerate(detector.entries)
            if detector.fold(entry) not in map(detector.fold, entries_by_line.get(index, ()))
        ]
        assert not missed, lang
