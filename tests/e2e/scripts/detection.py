# /// script
# dependencies = ["torch", "torchvision"]
#
# [tool.firstbad]
# title = "Under autocast, torchvision's operators take halves beside float32"
# package = "torch"
# gpus = 1
# ///
import torch
from torchvision import ops

x = torch.randn(1, 2, 8, 8, device="cuda", requires_grad=True)
boxes = torch.tensor([[0, 0, 4, 4], [0, 0, 4, 5], [5, 5, 7, 7.0]], device="cuda")
offsets, weight = torch.zeros_like(x), torch.ones(1, 2, 1, 1, device="cuda")

for operator in (
    lambda x: ops.roi_align(x, [boxes], 2),
    lambda x: ops.roi_pool(x, [boxes], 2),
    lambda x: ops.deform_conv2d(x, offsets, weight),
):
    with torch.autocast("cuda"):
        got = operator(x.half())
    torch.testing.assert_close(got, operator(x.half().float()).half())
    assert torch.autograd.grad(got.sum(), x)[0].is_cuda

with torch.autocast("cuda"):
    kept = ops.nms(boxes, torch.tensor([3, 2, 1], device="cuda").half(), 0.5)
assert kept.is_cuda and kept.tolist() == [0, 2]
