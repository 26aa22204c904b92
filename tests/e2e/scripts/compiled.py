# /// script
# dependencies = ["torch", "numpy", "setuptools"]
#
# [tool.firstbad]
# title = "Each form of torch.compile trains"
# package = "torch"
# gpus = 1
# ///
import copy
import inspect
import sys

import torch
from torch import nn
from torch.testing import assert_close

model = nn.Sequential(nn.Linear(4, 4), nn.GELU(), nn.LayerNorm(4)).cuda()
x = torch.randn(2, 4, device="cuda")
expected = model(x)
expected[:, 0].sum().backward()


def in_place(module):
    module.compile()
    return module


forms = [
    torch.compile,
    torch.compile(fullgraph=True, dynamic=True),
    torch.compile(mode="reduce-overhead"),
    torch.compile(mode="max-autotune"),
    torch.compile(options={"triton.cudagraphs": True}),
    torch.compile(backend="aot_eager"),
    torch.compile(backend=lambda graph, inputs: graph.forward),
    lambda module: torch.compile(module.forward),
    lambda module: torch._dynamo.optimize("eager")(module),
    *([in_place] if hasattr(nn.Module, "compile") else []),
]
for form in forms:
    module = copy.deepcopy(model)
    module.zero_grad()
    result = form(module)(x)
    result[:, 0].sum().backward()
    assert_close((result, module[0].weight.grad), (expected, model[0].weight.grad))


@torch.compile
def shifted(x, by=1):
    return x + by


assert_close(shifted(x, by=2), x + 2)
assert (shifted.__name__, str(inspect.signature(shifted))) == ("shifted", "(x, by=1)")
assert_close(torch.compile(shifted)(x), torch.compile(torch.add)(x, 1))
assert torch.compile(model)._orig_mod is model
assert torch.compile(model, disable=True) is model
torch._dynamo.reset()
if hasattr(getattr(torch, "compiler", None), "cudagraph_mark_step_begin"):
    torch.compiler.cudagraph_mark_step_begin()

if hasattr(torch, "cond"):
    weight = torch.ones(4, device="cuda", requires_grad=True)
    torch.cond(weight.sum() > 0, lambda x: x * weight, lambda x: x - weight, (x,)).sum().backward()
    assert_close(weight.grad, x.sum(0))

if "graphs" in sys.argv:
    graphs = []
    torch.compile(model, backend=lambda graph, inputs: graphs.append(graph) or graph.forward)(x)
    assert graphs

for wrong in ({"backend": "none"}, {"mode": "none"}, {"options": {"none": 1}}):
    try:
        torch.compile(model, **wrong)
    except (RuntimeError, KeyError) as error:
        assert "none" in str(error), error
    else:
        raise AssertionError(f"{wrong} was accepted")
