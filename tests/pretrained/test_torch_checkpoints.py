"""Checkpoints in the file format of PyTorch before 1.6, which `torch.save` can still write."""

import fractions
import shlex
import subprocess

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tiny_models import write_fairseq_checkpoint
from toxsieve.errors import UserError
from toxsieve.pretrained.torch_checkpoints import convert_path, main
from toxsieve.train.checkpoints import load_weights_only, read_checkpoint

DTYPES = [torch.bool, torch.uint8, torch.float16, torch.bfloat16, torch.int32, torch.float32, torch.int64]


def save_legacy(value, path):
    torch.save(value, path, _use_new_zipfile_serialization=False)
    return path


def run_advised_command(load, directory):
    """Run, in `directory`, the command in the error that `load()` raises. Return its destination."""
    try:
        load()
    except UserError as error:
        cause, _, command = str(error).partition("without unpickling it: ")
    else:
        pytest.skip("this PyTorch loads the legacy format with weights_only=True")
    assert "has the file format of PyTorch before 1.6" in cause
    subprocess.run(shlex.split(command), cwd=directory, check=True)
    return directory / shlex.split(command)[-1]


@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from(DTYPES), st.integers(0, 300)), max_size=40))
def test_conversion_keeps_every_tensor_and_shared_storage(tmp_path_factory, shapes):
    tensors = [(torch.arange(size) + index).to(dtype) for index, (dtype, size) in enumerate(shapes)]
    expected = {"tensors": tensors, "views": [tensor[1::2] for tensor in tensors]}
    directory = tmp_path_factory.mktemp("legacy")
    convert_path(save_legacy(expected, directory / "old.pt"), directory / "new.pt")
    torch.testing.assert_close(load_weights_only(directory / "new.pt", mmap=True), expected, rtol=0, atol=0)


def test_a_legacy_fairseq_checkpoint_loads_after_the_advised_command(tmp_path):
    path = write_fairseq_checkpoint(tmp_path / "old model")
    expected_args, expected_weights = read_checkpoint(path)
    from fairseq.logging.meters import AverageMeter

    save_legacy(load_weights_only(path) | {"extra_state": {"train_meters": {"loss": AverageMeter()}}}, path)
    converted = run_advised_command(lambda: read_checkpoint(path), tmp_path)
    assert converted.parent == path.parent  # beside its dictionaries
    args, weights = read_checkpoint(converted)
    assert args == expected_args
    torch.testing.assert_close(weights, expected_weights, rtol=0, atol=0, equal_nan=True)


def test_converted_file_is_still_rejected_if_it_needs_an_unknown_class(tmp_path):
    convert_path(save_legacy({"ratio": fractions.Fraction(1, 2)}, tmp_path / "old.pt"), tmp_path / "new.pt")
    with pytest.raises(UserError, match=r"fractions\.Fraction, which could run code"):
        load_weights_only(tmp_path / "new.pt")


def test_failed_conversion_creates_and_overwrites_no_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    content = save_legacy({"weight": torch.ones(9)}, tmp_path / "old.pt").read_bytes()
    for name, size in {"in-storage.pt": -1, "in-pickle.pt": 150, "empty.pt": 0}.items():
        (tmp_path / name).write_bytes(content[:size])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments, message in [
        ("in-storage.pt new.pt", "is truncated"),
        ("in-pickle.pt new.pt", "is truncated"),
        ("empty.pt new.pt", "has no checkpoint"),
        ("absent.pt new.pt", "No such file"),
        ("old.pt empty.pt", "already exists"),
        ("old.pt", "Usage"),
    ]:
        assert main(arguments.split()) == 2
        assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_git_lfs_pointer_is_diagnosed(tmp_path):
    (path := tmp_path / "model.pt").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(UserError, match="is a Git LFS pointer"):
        load_weights_only(path)
