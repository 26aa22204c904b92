# /// script
# requires-python = ">=3.10"
# dependencies = ["torch", "numpy", "bitsandbytes"]
#
# [tool.firstbad]
# package = "bitsandbytes"
# gpus = 1
# ///
"""The layers and optimizers of bitsandbytes stay near to torch's own."""

import copy
import itertools

import bitsandbytes as bnb
import torch

torch.manual_seed(0)


def near(got, wanted, share, what):
    assert got.is_cuda and got.shape == wanted.shape, what
    error = ((got - wanted).float().norm() / wanted.float().norm()).item()
    assert error < share, (what, error)


def check(layer, original, dtype, share, what):
    layer.load_state_dict(original.state_dict())
    layer, original = layer.cuda(), copy.deepcopy(original).cuda().to(dtype)
    x = torch.randn(3, 128, device="cuda", dtype=dtype, requires_grad=True)
    near(layer(x), original(x), share, what)
    near(*(torch.autograd.grad(one(x).sum(), x)[0] for one in (layer, original)), share, what)
    with torch.no_grad():  # one token has a kernel of its own
        near(layer.eval()(x[:1]), original(x[:1]), share, what)
    return layer


linear = torch.nn.Linear(128, 96)
for way in itertools.product(("nf4", "fp4"), (False, True), (torch.uint8, torch.bfloat16)):
    options = dict(zip(("quant_type", "compress_statistics", "quant_storage"), way, strict=True))
    layer = bnb.nn.Linear4bit(128, 96, compute_dtype=torch.bfloat16, **options)
    weight = check(layer, linear, torch.bfloat16, 0.15, way).weight
    assert (weight.dtype, weight.numel() * weight.element_size()) == (way[2], 128 * 96 // 2)
for threshold in (0.0, 2.0):
    layer = bnb.nn.Linear8bitLt(128, 96, has_fp16_weights=False, threshold=threshold)
    assert check(layer, linear, torch.float16, 0.03, threshold).weight.dtype == torch.int8


def moved(optimizer, decay=0.1):
    """A weight of this size is paged."""
    torch.manual_seed(0)
    weight = torch.nn.Parameter(torch.randn(400, 256, device="cuda"))
    start, steps = weight.detach().clone(), optimizer([weight], lr=0.01, weight_decay=decay)
    for _ in range(3):
        weight.grad = torch.randn_like(weight)
        steps.step()
    return weight.detach() - start


wanted = moved(torch.optim.AdamW)
for name in ("AdamW32bit", "PagedAdamW32bit", "AdamW8bit", "PagedAdamW8bit"):
    near(moved(getattr(bnb.optim, name)), wanted, 0.05 if "8" in name else 1e-3, name)
near(moved(bnb.optim.PagedLion8bit, 0), moved(bnb.optim.Lion32bit, 0), 0.15, "Lion")
