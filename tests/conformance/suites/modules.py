# /// script
# dependencies = ["torch", "numpy", "scipy", "expecttest", "pyyaml", "setuptools"]
#
# [tool.firstbad]
# title = "torch's module_db: each module trains and evaluates on a GPU as on the CPU"
# package = "torch"
# files = ["samples.py", "tally.py"]
# gpus = 2
# timeout = 3600
# ///
"""A check is one module in one type and mode. Arguments choose modules by name."""

import copy
import itertools
import warnings

import tally
import torch
from samples import GPU, agree, drew, gradients, on_host, short, spread, tensors_in
from torch.testing._internal.common_modules import module_db

warnings.simplefilter("ignore")


def both_ways(module, args, kwargs):
    results = module(*args, **kwargs)
    leaves = [args, kwargs, list(module.parameters())]
    return tensors_in(results), gradients(results, leaves), list(module.buffers())


def check(info, dtype, training):
    torch.manual_seed(0)
    made = info.module_inputs_func(info, GPU, dtype, requires_grad=True, training=training)
    for sample in spread([one for one in made if one.forward_input], 4):
        built = sample.constructor_input.args, sample.constructor_input.kwargs
        given = sample.forward_input.args, sample.forward_input.kwargs
        with tally.on_the_cpu():
            args, kwargs = on_host(built)
            module = info.module_cls(*args, **kwargs).to("cpu", dtype).train(training)
            twin = copy.deepcopy(module)
            wanted = both_ways(module, *on_host(given))
        torch.cuda.manual_seed_all(0)
        got = both_ways(twin.to(GPU), *given)
        for ours, theirs in zip(got, wanted, strict=True):
            agree(ours, theirs, has_values=not drew())
        if any(one.is_cuda for one in tensors_in(given)):
            assert {one.device for one in got[0]} <= {GPU}, [one.device for one in got[0]]


for info in (info for info in module_db if tally.chosen(info.name)):
    modes = (True, False) if info.train_and_eval_differ else (True,)
    for dtype, training in itertools.product(info.dtypes, modes):
        with tally.check(f"{info.name}/{short(dtype)}/{'train' if training else 'eval'}"):
            check(info, dtype, training)
tally.finish()
