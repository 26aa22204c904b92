# /// script
# dependencies = ["torch", "numpy", "scipy", "expecttest", "pyyaml", "setuptools"]
#
# [tool.firstbad]
# title = "torch's optim_db: each optimizer steps on a GPU as its plain loop does on the CPU"
# package = "torch"
# files = ["samples.py", "tally.py"]
# gpus = 2
# timeout = 3600
# ///
"""A check is one optimizer with one set of options, in one implementation and type."""

import copy
import itertools
import warnings

import tally
import torch
from samples import GPU, agree, on_host, short

try:
    from torch.testing._internal.common_optimizers import optim_db
except ModuleNotFoundError:  # before torch 2.2
    optim_db = []

warnings.simplefilter("ignore")


def trained(info, device, dtype, options):
    torch.manual_seed(0)
    weights = [torch.randn(2, 3).to(device, dtype).requires_grad_() for _ in range(2)]
    optimizer = info.optim_cls(weights, **copy.deepcopy(options))

    def closure():
        optimizer.zero_grad()
        loss = sum((one - 1).abs().square().sum() for one in weights)
        loss.backward()
        for one in weights if info.only_supports_sparse_grads else ():
            one.grad = one.grad.to_sparse()
        return loss

    for _ in range(3):
        optimizer.step(closure)
        optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    assert all(one.device == device for one in weights)
    return [one.to(torch.complex64) for one in weights]


def check(info, dtype, options, kind):
    with tally.on_the_cpu():
        plain = {name: value for name, value in on_host(options).items() if name != "capturable"}
        wanted = trained(info, torch.device("cpu"), dtype, plain)
    got = trained(info, GPU, dtype, {**options, **({kind: True} if kind != "default" else {})})
    agree(got, wanted, tolerance=0.05 if dtype == torch.bfloat16 else 1e-3)


for info in (info for info in optim_db if tally.chosen(info.name)):
    kinds = ["default", *(kind for kind in info.supported_impls if kind != "differentiable")]
    if "cuda" not in getattr(info, "supports_fused_on", ["cuda"]) and "fused" in kinds:
        kinds.remove("fused")
    inputs = enumerate(info.optim_inputs_func(device=str(GPU)))
    dtypes = torch.float32, torch.float64, torch.bfloat16
    for (at, given), kind, dtype in itertools.product(inputs, kinds, dtypes):
        with tally.check(f"{info.name}/{at}/{kind}/{short(dtype)}"):
            check(info, dtype, given.kwargs, kind)
tally.finish()
