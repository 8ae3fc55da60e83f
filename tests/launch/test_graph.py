"""Cache keys, and equivalent stages."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toxsieve.core.filesystem import write_json
from toxsieve.core.records import Stored
from toxsieve.core.settings import BaseSettings, setting
from toxsieve.launch.cache import Cache
from toxsieve.launch.graph import Graph
from toxsieve.launch.stage import StageType, declare_keys

STAGE_TYPE = StageType("step", "unused:unused", keys=declare_keys("file", "settings", "dependencies"))


@dataclass(kw_only=True)
class Settings(BaseSettings):
    threshold: int = setting(1, "changes the result")
    workers: int = setting(1, "does not change the result", keyed=False)


def compute_key(stage_type=STAGE_TYPE, **arguments):
    graph = Graph(Cache(Path("cache")))
    first = graph.add_stage(stage_type, "first", arguments)
    return graph.add_stage(STAGE_TYPE, "second", {"dependencies": [first]}).name


def test_a_key_depends_on_content_and_not_on_paths(tmp_path):
    path, other_path = tmp_path / "one.txt", tmp_path / "other.txt"
    path.write_text("same")
    other_path.write_text("same")
    expected = compute_key(file=path)
    assert compute_key(file=other_path) == expected
    path.write_text("new!")
    assert compute_key(file=path) != expected


def test_a_key_depends_on_the_version_and_the_keyed_settings():
    assert (
        compute_key(settings=Settings())
        == compute_key(settings=Settings(workers=8))
        != compute_key(settings=Settings(threshold=2))
    )
    assert compute_key() != compute_key(replace(STAGE_TYPE, version=2))


@given(threshold=st.integers(), margin=st.integers(0, 2))
def test_an_added_setting_is_omitted_from_the_key_only_at_its_declared_value(threshold, margin):
    @dataclass(kw_only=True)
    class Extended(Settings):
        margin: int = setting(1, "has a default that differs from the old behavior", omit_from_key_if=0)

    old_key = compute_key(settings=Settings(threshold=threshold))
    assert (compute_key(settings=Extended(threshold=threshold, margin=margin)) == old_key) == (margin == 0)


def test_a_renamed_parameter_keeps_its_key_only_if_it_is_declared():
    renamed = replace(STAGE_TYPE, keys=declare_keys(options="settings"))
    assert compute_key(renamed, options=Settings()) == compute_key(settings=Settings())
    with pytest.raises(TypeError, match="step stage declares no key name for options"):
        compute_key(options=Settings())


@pytest.mark.parametrize("renamed", [{"partitions": "parts"}, {"parts": "partitions"}])
def test_a_parameter_or_key_name_cannot_be_declared_twice(renamed):
    with pytest.raises(ValueError, match="declared twice"):
        declare_keys("parts", **renamed)


def test_a_dataclass_is_keyed_by_its_stored_names():
    @dataclass
    class Renamed:
        limit: Annotated[int, Stored("threshold")]
        directory: Annotated[str, Stored(None)]

    assert compute_key(settings=Renamed(2, "unused")) == compute_key(settings=Settings(threshold=2))


def test_a_key_depends_on_the_suffix_that_chooses_the_reader_of_a_compressed_file(tmp_path):
    for name in ("a.csv.gz", "b.CSV.gz", "a.tsv.gz"):
        (tmp_path / name).write_text("same")
    assert (
        compute_key(file=tmp_path / "a.csv.gz")
        == compute_key(file=tmp_path / "b.CSV.gz")
        != compute_key(file=tmp_path / "a.tsv.gz")
    )


def test_the_computed_name_is_that_of_the_added_stage():
    graph = Graph(Cache(Path("cache")))
    name = graph.compute_stage_name(STAGE_TYPE, {"settings": Settings()})
    assert not graph.invocations
    assert graph.add_stage(STAGE_TYPE, "", {"settings": Settings()}).name == name


def test_a_stage_that_would_be_in_a_key_without_being_a_dependency_is_rejected():
    @dataclass
    class Container:
        stage: Annotated[object, Stored("stage")]

    graph = Graph(Cache(Path("cache")))
    first = graph.add_stage(STAGE_TYPE, "first", {})
    for value in ((first,), Container(first)):
        with pytest.raises(TypeError, match=first.name):
            graph.add_stage(STAGE_TYPE, "second", {"dependencies": value})


def test_a_stage_resolves_to_the_first_candidate_with_its_equivalence_digest(tmp_path):
    graph, stages = Graph(Cache(tmp_path)), []
    for index in range(4):
        source = graph.add_stage(STAGE_TYPE, "", {"settings": Settings(threshold=index)})
        options = {"digest_stage": source, "equivalence_candidates": stages}
        stages.append(graph.add_stage(STAGE_TYPE, "", {"dependencies": [source]}, **options))
    assert not any(map(graph.cache.is_complete, stages))
    for stage, digest in zip(stages, "abbb", strict=True):
        write_json(graph.cache.get_stage_directory(stage.digest_stage) / "summary.json", {"digest": digest})
    expected = [stages[index].name for index in (0, 1, 1, 1)]
    assert list(map(graph.cache.resolve_stage_name, stages)) == expected
    assert list(map(graph.cache.is_complete, stages)) == [False, False, True, True]
