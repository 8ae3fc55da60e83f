"""The choice of device and engine. The GPU and the engines are mocked."""

import pytest

from toxsieve.core.job_context import GPU_VARIABLE
from toxsieve.errors import UserError
from toxsieve.train.hardware import initialize_training_process
from toxsieve.translate.engines import DeviceConfig, create_engine, resolve_device


def create_gpu_engine_without_cublas(engine="auto", precision="float16"):
    def create_ctranslate2():
        raise RuntimeError("Library libcublas.so.12 is not found")

    return create_engine(engine, DeviceConfig("cuda", precision), "m", create_ctranslate2, lambda: "torch")


def test_auto_engine_falls_back_to_torch_on_gpu(monkeypatch, caplog):
    monkeypatch.setattr("toxsieve.translate.engines.check_gpu_support", lambda: None)
    assert create_gpu_engine_without_cublas() == "torch"
    assert "cublas12 extra" in caplog.text
    with pytest.raises(UserError, match="libcublas"):
        create_gpu_engine_without_cublas(engine="ctranslate2")
    with pytest.raises(UserError, match="int8"):
        create_gpu_engine_without_cublas(precision="int8")


def test_no_cpu_fallback_if_job_requested_gpu(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setenv(GPU_VARIABLE, "launcher.train.gpus=1")
    with (
        pytest.raises(UserError, match=r"launcher\.train\.gpus=1, but PyTorch"),
        initialize_training_process(),
    ):
        pass
    with pytest.raises(UserError, match=r"launcher\.train\.gpus=1, but PyTorch"):
        resolve_device("auto")
    assert resolve_device("cpu") == "cpu"
