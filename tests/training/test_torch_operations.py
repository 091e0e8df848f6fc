import pytest
import torch
from operations_conformance import assert_conforms, get_cases

from morphnode.model.sessions import to_nchw, to_nhwc
from morphnode_engine.networks.operations import TORCH_OPS, TorchOps


@pytest.mark.parametrize("case", get_cases(TorchOps), ids=lambda case: case.name)
def test_back_end_conforms(case):
    result = case.function(TORCH_OPS, *(torch.from_numpy(to_nchw(image)) for image in case.inputs))
    assert_conforms(case, to_nhwc(result.numpy())[0])


def test_signed_sqrt_has_a_finite_gradient_at_zero():
    x = torch.tensor([-4.0, 0.0, 4.0], requires_grad=True)
    TORCH_OPS.signed_sqrt(x).sum().backward()
    assert x.grad.tolist() == pytest.approx([0.25, 5e4, 0.25])
