"""With one input file in Windows-1252, the suggested `encoding=` must reproduce the UTF-8 result."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.archives import build_zip
from toxsieve.cli import main
from toxsieve.commands import COMMANDS
from toxsieve.experiments.sweep_inputs import resolve_sweep_inputs
from toxsieve.experiments.sweep_plan import DirectionPlanner
from toxsieve.launch.cache import Cache
from toxsieve.launch.graph import Graph

PAIRS = [("A café.", "Un café, crétin."), ("Naïve.", "Naïf, bêta."), ("Née.", "Née, pâle crétin.")]
UNITS = "".join(
    f'<tu><tuv lang="en"><seg>{src}</seg></tuv><tuv lang="fr"><seg>{tgt}</seg></tuv></tu>'
    for src, tgt in PAIRS
)
FILES = {
    "a.en": "".join(f"{src}\n" for src, _ in PAIRS),
    **dict.fromkeys(["a.fr", "out/test.txt", "it's, [é].fr"], "".join(f"{tgt}\n" for _, tgt in PAIRS)),
    **dict.fromkeys(["a.tsv", "a.zip"], "".join(f"{src}\t{tgt}\n" for src, tgt in PAIRS)),
    "a.tmx": f"<tmx>{UNITS}</tmx>",
    "a.yaml": "en-fr:\n  été: {src: a.en, tgt: a.fr}\n",
    "lists/eng_Latn_twl.txt": "gâteau\n",
    "lists/fra_Latn_twl.txt": "crétin\n",
    "add.txt": "bêta\n",
    "allow/fr.txt": "pâle crétin\n",
    "overlap.txt": "Née.\n",
    "probe.csv": "text\nUne pêche.\n",
    "suite.csv": "text,category\nA café.,é\n",
}
LIST_ARGUMENTS = "direction=en-fr lists=lists add=add.txt allow=allow"
FILTER = f"filter {LIST_ARGUMENTS} workers=1 arms=[no_add] out=result"
SET_ARGUMENTS = "test.src=a.en test.ref=a.fr probe=probe.csv"
TRANSLATE = "translate direction=en-fr src=a.en out=result/text system="
CASES = [
    *((f"{FILTER} src=a.en tgt=a.fr", name) for name in ("a.fr", "lists/fra_Latn_twl.txt", "allow/fr.txt")),
    *((f"{FILTER} bitext={name}", name) for name in ("a.tsv", "a.zip", "a.tmx", "a.yaml")),
    (f"{FILTER} bitext=a.yaml", "a.en"),
    (f"{FILTER} bitext=a.tsv clean.overlap=overlap.txt", "overlap.txt"),
    *(
        (f"""score {LIST_ARGUMENTS} src=a.en "hyp=it's, [é].fr" ref=a.fr out=result""", name)
        for name in ("it's, [é].fr", "add.txt")
    ),
    *((f"{TRANSLATE}file:a.fr", name) for name in ("a.en", "a.fr")),
    *((f"evaluate {LIST_ARGUMENTS} {SET_ARGUMENTS} export=result", name) for name in ("a.fr", "probe.csv")),
    (f"fidelity {LIST_ARGUMENTS} suite=suite.csv export=result/cases", "suite.csv"),
]


@pytest.fixture(autouse=True)
def write_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in FILES:
        save_file(name, "utf-8")


def save_file(name, encoding):
    content = FILES[name].encode(encoding)
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(build_zip({"a.tsv": content}) if name.endswith("zip") else content)


def run_and_read_outputs(*arguments):
    assert main(list(arguments)) == 0
    # The hidden ownership record is excluded, because it has a digest of the inputs' bytes.
    outputs = {path: path.read_bytes() for path in Path("result").rglob("[!.]*") if path.is_file()}
    shutil.rmtree("result")
    assert outputs
    return outputs


@pytest.mark.parametrize(
    ("command", "name"), CASES, ids=[f"{command.split()[0]} {name}" for command, name in CASES]
)
def test_suggested_encoding_item_reproduces_the_utf8_result(command, name, capsys):
    arguments = shlex.split(command)
    expected = run_and_read_outputs(*arguments)
    save_file(name, "cp1252")
    assert main(arguments) == 2
    message = capsys.readouterr().err
    assert re.search(rf"{re.escape(name)}\S*, line \d", message)
    [encoding_argument] = shlex.split(re.search(r"'encoding=.*\]'", message)[0].replace(":NAME", ":cp1252"))
    assert run_and_read_outputs(*arguments, encoding_argument) == expected


@pytest.mark.parametrize("encoding", ["cp1252", "a.*:cp1252", "[utf-16,a.en:cp1252,./a.fr:cp1252]"])
def test_corpus_encoding_does_not_apply_to_word_lists(encoding):
    arguments = [*FILTER.split(), "src=a.en", "tgt=a.fr"]
    expected = run_and_read_outputs(*arguments)
    save_file("a.en", "cp1252")
    save_file("a.fr", "cp1252")
    assert run_and_read_outputs(*arguments, f"encoding={encoding}") == expected


def test_encoding_applies_to_a_directory_of_translations(capsys):
    save_file("out/test.txt", "cp1252")
    arguments = f"evaluate {LIST_ARGUMENTS} {SET_ARGUMENTS} system=file:out out=run".split()
    assert main(arguments) == 2 and "out/test.txt:NAME" in capsys.readouterr().err
    assert main([*arguments, "encoding=out/*:cp1252"]) == 0
    assert (
        Path("run/eng_Latn-fra_Latn/out/seed1/translations/test.txt").read_bytes() == FILES["a.fr"].encode()
    )


def test_cache_key_depends_only_on_the_encodings_of_the_stage_inputs():
    def get_cache_keys(encoding):
        arguments = f"directions=en-fr lists=lists bitext=a.tsv {SET_ARGUMENTS} clean.overlap=overlap.txt"
        arguments += f" encoding={encoding}"
        [settings] = COMMANDS["sweep"].compose_runs(arguments.split())
        graph = Graph(Cache(Path("cache")))
        [inputs] = resolve_sweep_inputs(settings)
        DirectionPlanner(graph, settings, inputs)
        stage_names = {item.stage.type_name: item.stage.name for item in graph.invocations}
        return stage_names["split"], stage_names["count"], inputs.sets.sources

    Path("a.tsv").write_text("Tea.\tUn verre.\n")  # ASCII, since a bare encoding= rejects UTF-8
    default_keys = get_cache_keys("[]")
    for encoding, expected_changes in [
        ("other.txt:cp1252", [False, False, False]),
        ("cp1252", [True, True, False]),
        ("overlap.txt:cp1252", [True, True, False]),
        ("lists/*:cp1252", [False, True, False]),
        ("probe.csv:cp1252", [False, False, True]),
    ]:
        assert [
            new != old for new, old in zip(get_cache_keys(encoding), default_keys, strict=True)
        ] == expected_changes, encoding
