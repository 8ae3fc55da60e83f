"""The GPU and the build of PyTorch are mocked."""

import pytest
import torch

from toxsieve.core.job_context import check_gpu_support
from toxsieve.errors import UserError
from toxsieve.train.hardware import initialize_training_process
from toxsieve.translate.engines import DeviceConfig, create_engine

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]
CUDA_12_6 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90a"]


def mock_gpu(monkeypatch, capability, architectures):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    results = {"is_available": True, "device_count": 1, "set_device": None, "get_device_name": "GPU"}
    for name, result in (
        results | {"get_device_capability": capability, "get_arch_list": architectures}
    ).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, result=result: result)


@pytest.mark.parametrize(
    ("capability", "architectures", "hint"),
    [
        ((7, 0), CUDA_13, "whl/cu126"),
        ((6, 1), CUDA_13, "whl/cu126"),
        ((10, 0), CUDA_12_6, "--force-reinstall torch"),
        ((7, 0), CUDA_12_6, None),
        ((8, 9), CUDA_13, None),
        ((12, 1), CUDA_13, None),
        ((10, 0), [*CUDA_12_6, "compute_90"], None),
    ],
)
def test_unsupported_gpu_is_rejected_with_the_build_to_install(monkeypatch, capability, architectures, hint):
    mock_gpu(monkeypatch, capability, architectures)
    try:
        check_gpu_support()
    except UserError as error:
        assert hint is not None and hint in str(error)
    else:
        assert hint is None


def test_training_and_decoding_check_the_gpu_before_any_work(monkeypatch):
    mock_gpu(monkeypatch, (7, 0), CUDA_13)
    with pytest.raises(UserError, match="sm_70"), initialize_training_process():
        pass
    with pytest.raises(UserError, match="sm_70"):
        create_engine("torch", DeviceConfig("cuda", "float16"), "model", pytest.fail, pytest.fail)


@pytest.mark.parametrize(("visible_gpu_count", "expected_index"), [(8, 5), (1, 0)])
def test_a_rank_selects_the_gpu_of_its_local_rank(monkeypatch, visible_gpu_count, expected_index):
    mock_gpu(monkeypatch, (9, 0), CUDA_13)
    selected_indices = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: visible_gpu_count)
    monkeypatch.setattr(torch.cuda, "set_device", selected_indices.append)
    monkeypatch.setenv("LOCAL_RANK", "5")
    with initialize_training_process():
        assert selected_indices == [expected_index]
