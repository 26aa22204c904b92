# /// script
# dependencies = ["torch", "numpy", "scipy", "expecttest", "pyyaml", "setuptools"]
#
# [tool.firstbad]
# title = "torch's op_db: each operator in each type, against the CPU and the list for CUDA"
# package = "torch"
# files = ["samples.py", "tally.py"]
# gpus = 2
# timeout = 3600
# ///
"""A check is one operator in one type. Arguments choose operators by name.

In a type that is listed for CUDA, its samples must run, forward and backward, and give the CPU's
results on the GPU. In any other type, at least one must be refused, as torch's own test has it.
"""

import warnings

import tally
import torch
from samples import (
    DTYPES,
    GPU,
    agree,
    call,
    drew,
    gradients,
    on_host,
    operators,
    samples,
    short,
    tensors_in,
)

SAMPLES = 3
# These give whatever was in memory, or read past the view that was copied to the host.
UNDEFINED = ("empty", "new_empty", "resize_", "resize_as_", "as_strided")
warnings.simplefilter("ignore")


def both_ways(op, arguments, backward):
    results = call(op, arguments)
    return tensors_in(results), gradients(results, arguments) if backward else []


def check_listed(name, op, dtype):
    backward = op.supports_autograd and dtype in op.supported_backward_dtypes("cuda")
    made, errors = samples(op, GPU, dtype, SAMPLES, backward), []
    for arguments in made:
        try:
            wanted = both_ways(op, on_host(arguments), backward)
        except Exception as error:
            wanted, refusal = None, error
        torch.cuda.manual_seed_all(0)
        try:
            got = both_ways(op, arguments, backward)
        except Exception as error:
            # A type is listed if any sample runs in it, so the CPU may refuse one as well.
            if wanted is not None or dtype not in op.supported_dtypes("cpu") or tally.is_gap(error):
                raise
            errors.append((error, refusal))
            continue
        if wanted is not None:
            has_values = not drew() and not name.startswith(UNDEFINED)
            for ours, theirs in zip(got, wanted, strict=True):
                agree(ours, theirs, has_values)
        check_devices(op, arguments, *got)
    if made and len(errors) == len(made):
        raise tally.Unfit(f"the CPU refuses its samples too: {errors[0][1]}")


def check_devices(op, arguments, results, grads):
    leaves = [one for one in tensors_in(arguments) if one.requires_grad]
    for leaf, grad in zip(leaves, grads, strict=False):
        assert grad is None or grad.device == leaf.device, f"a gradient is on {grad.device}"
    told = arguments[2].get("device") or op.name in ("to", "cpu")
    places = {one.device for one in tensors_in(arguments)}
    if GPU in places and not told:
        assert all(one.device == GPU for one in results), [one.device for one in results]


def check_unlisted(op, dtype):
    if any(
        mark.test_name == "test_dtypes" and mark.active_if and mark.device_type in (None, "cuda")
        for mark in op.decorators
        if hasattr(mark, "test_name")
    ):
        raise tally.Unfit("torch does not hold this operator to its list")
    try:
        is_inexact = dtype.is_floating_point or dtype.is_complex
        made = samples(op, GPU, dtype, 200, requires_grad=is_inexact and op.supports_autograd)
        for arguments in made:
            call(op, arguments)
    except Exception:
        return
    if not made:
        raise tally.Unfit("it has no samples")
    raise AssertionError("it is accepted, but not listed for CUDA")


for name, op in operators().items():
    for dtype in DTYPES if tally.chosen(name) else ():
        if dtype in op.supported_dtypes("cuda"):
            with tally.check(f"{name}/{short(dtype)}"):
                check_listed(name, op, dtype)
        elif dtype != torch.complex32:  # as in torch's own test: the lists often leave it out
            with tally.check(f"{name}/{short(dtype)}"):
                check_unlisted(op, dtype)
tally.finish()
