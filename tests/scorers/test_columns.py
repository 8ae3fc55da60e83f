"""Scorers' columns, through the `filter` command."""

import os
import subprocess
import sys

import pytest

from tests.encoders import save_encoder
from tests.scorers.helpers import write_command
from toxsieve.pretrained.linear_head import LinearHead

LENGTH = "scorers.length.function=tests.scorers.helpers:count_target_characters"
SIZE = ["scorers.size.function=tests.scorers.helpers:count_characters", "scorers.size.unit=sentence"]


@pytest.fixture
def filter_by(run_filter, write_tsv, pairs):
    """Return a function that runs `filter` with one arm `x`, whose expression is `keep`."""

    def run_command(keep, *arguments, rows=pairs):
        return run_filter(f"bitext={write_tsv(rows)}", "arms=[x]", f"custom_arms.x.keep={keep}", *arguments)

    return run_command


def list_scored_texts(calls, field):
    return sorted(row[field] for rows in calls for row in rows)


def test_only_clean_pairs_are_scored_and_workers_do_not_fork(filter_by, pairs, calls, small_blocks):
    rows = [(f"{src} {number}", f"{tgt} {number}") for number in range(10) for src, tgt in pairs]
    result = filter_by("length < 24", LENGTH, "workers=2", "clean.duplicates=true", rows=rows + rows)
    assert result.read_kept_pairs("x") == [row for row in rows if len(row[1]) < 24]
    assert len(calls) > 1  # `calls` would be empty in the parent of forked workers
    assert list_scored_texts(calls, "tgt") == sorted(row[1] for row in rows)


def test_only_the_side_that_an_arm_reads_is_scored(filter_by, pairs, calls):
    assert filter_by("src_size < 11", *SIZE).read_kept_pairs("x") == pairs[2:4]
    assert list_scored_texts(calls, "text") == sorted(pair[0] for pair in pairs)
    assert {row["lang"] for row in calls[0]} == {"eng_Latn"}


def test_where_reads_counts_and_other_scorers_and_unscored_pairs_are_kept(filter_by, pairs, calls):
    result = filter_by("length < 0", LENGTH, *SIZE, "scorers.length.where=tgt_tox > 0 and src_size < 11")
    assert result.read_kept_pairs("x") == [*pairs[:2], pairs[4]]
    assert list_scored_texts(calls[1:], "tgt") == sorted(pair[1] for pair in pairs[2:4])


def test_where_reads_a_corpus_column_and_a_scorer_replaces_one(filter_by, pairs):
    rows = [("en", "fr", "rank", "length"), *((*pair, str(index), "0") for index, pair in enumerate(pairs))]
    result = filter_by("length < 1", LENGTH, "scorers.length.where=rank < 3", rows=rows)
    assert result.read_kept_pairs("x") == pairs[3:]


def test_corpus_column_named_like_the_hybrid_scorer_implies_no_model(filter_by, pairs):
    rows = [("en", "fr", "tgt_toxicity"), *((*pair, str(index)) for index, pair in enumerate(pairs))]
    assert filter_by("tgt_toxicity < 2", rows=rows).read_kept_pairs("x") == pairs[:2]


def keep_short_pairs(batch):
    assert "src_size" not in batch
    return batch.length < 20


def test_function_arm_receives_every_scorer_but_judges(run_filter, write_tsv, pairs):
    arm = ["arms=[x]", f"custom_arms.x.function={__file__}:keep_short_pairs"]
    result = run_filter(f"bitext={write_tsv(pairs)}", *arm, LENGTH, *SIZE, "scorers.size.judge=true")
    assert result.read_kept_pairs("x") == [pairs[0], pairs[4]]
    assert "no arm reads scorers.size" in result.stderr


@pytest.mark.parametrize(
    ("keep", "arguments", "message"),
    [
        ("size > 1", SIZE, "Its columns are src_size and tgt_size"),
        ("length > 1", [LENGTH, "scorers.length.where=length > 1"], "length reads length"),
        ("length > 1", [LENGTH, "scorers.length.where=absent > 1"], "absent"),
        ("length > 1", [LENGTH, "scorers.length.where=a >"], "scorers.length.where"),
        (
            "length > 1",
            [LENGTH, "scorers.length.unit=pair", "scorers.length.function=math:sqrt"],
            "TypeError",
        ),
    ],
)
def test_invalid_scorer_writes_nothing(filter_by, keep, arguments, message):
    result = filter_by(keep, *arguments)
    assert result.exit_code == 2 and message in result.stderr
    assert not result.read_files()


def test_hybrid_implies_the_built_in_head(run_filter, write_tsv, tmp_path, monkeypatch):
    """The head is replaced by one on a small encoder, which finds only "dog" toxic."""
    pytest.importorskip("sentence_transformers")
    from toxsieve.pretrained.head_classifier import load_head_encoder

    save_encoder(encoder := tmp_path / "encoder", with_head=False)
    texts = ["dog", "cat", "chat", "plum", "prune"]
    embeddings = load_head_encoder(str(encoder)).embed_texts(texts)
    bias = -500 * (1 + float(max(embeddings[1:] @ embeddings[0])))
    head = LinearHead(
        encoder=str(encoder), training_data="", bias=bias, weights=(1000 * embeddings[0]).tolist()
    )
    head.write(tmp_path / "head.json")
    monkeypatch.setattr("toxsieve.scorers.resolution.BUILT_IN_HEAD", tmp_path / "head.json")
    kept, dropped = [("cat", "chat"), ("dog", "prune"), ("plum", "prune")], [("cat", "dog"), ("dog", "chat")]
    arguments = ["arms=[same_tox_hybrid,random]", "random_size=same_tox_hybrid", "validate=false"]
    result = run_filter(f"bitext={write_tsv(kept + dropped)}", *arguments)
    assert result.read_kept_pairs("same_tox_hybrid") == kept
    assert len(result.read_kept_pairs("random")) == len(kept)


def test_hybrid_rejects_a_scorer_of_pairs(run_filter, write_tsv, pairs):
    result = run_filter(
        f"bitext={write_tsv(pairs)}", "arms=[same_tox_hybrid]", "scorers.toxicity.command=[cat]"
    )
    assert result.exit_code == 2 and "must score sentences" in result.stderr


def test_filter_imports_no_torch_without_a_neural_scorer(tmp_path, write_tsv, pairs, lists_directory):
    command = write_command(tmp_path / "score.py", "print(*(len(row['src']) for row in rows), sep='\\n')")
    arguments = [f"bitext={write_tsv(pairs)}", f"lists={lists_directory}", "direction=en-fr", "out=-"]
    arguments += [
        "arms=[x]",
        "custom_arms.x.keep=a < 9 and length > 0",
        f"scorers.a.command={command}",
        LENGTH,
    ]
    code = "import sys; from toxsieve.cli import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    process = subprocess.run(
        [sys.executable, "-c", code, "filter", *arguments], capture_output=True, text=True
    )
    assert (process.returncode, process.stdout) == (0, "\t".join(pairs[2]) + os.linesep), process.stderr
