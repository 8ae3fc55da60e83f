import pytest
import torch

from tests.tiny_models import SENTENCES
from tests.translate.hf.helpers import create_translator

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("family", ["m2m100", "marian"])
def test_gpu_outputs_equal_cpu_outputs(get_tiny_model, family):
    expected, actual = (
        create_translator(get_tiny_model(family), device=device, precision="float32", beam=1).translate(
            SENTENCES
        )
        for device in ("cpu", "cuda")
    )
    assert actual == expected and len(set(expected)) > 2
