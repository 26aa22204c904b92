# /// script
# dependencies = ["torch", "numpy", "expecttest"]
#
# [tool.firstbad]
# title = "torch's own operator samples give the CPU's values and FakeTensorMode's devices"
# package = "torch"
# gpus = 2
# timeout = 1800
# ///
"""Takes the names of the operators that are known to differ, and fails on any other."""

import itertools
import json
import sys
import warnings
from collections import Counter, defaultdict

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.testing import assert_close
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_map

SAMPLES_EACH = 3
warnings.simplefilter("ignore")
counts, failures = Counter(), defaultdict(dict)


def tensors_in(value):
    return [one for one in tree_flatten(value)[0] if isinstance(one, torch.Tensor)]


def call(op, arguments):
    first, args, kwargs = arguments
    torch.manual_seed(0)
    return op(first, *args, **kwargs)


def on_host(value):
    if isinstance(value, torch.Tensor):
        return value.detach().cpu().requires_grad_(value.requires_grad)
    return "cpu" if isinstance(value, (str, torch.device)) and "cuda" in str(value) else value


def outcome(run):
    """The devices of the results, or that the devices did not go together."""
    try:
        return [str(one.device) for one in tensors_in(run())]
    except Exception as error:
        said = str(error).lower()
        mixed = "same device" in said or "different devices" in said or "should be the same" in said
        return "mismatch" if mixed else None


def by_fake_tensors(op, arguments):
    mode = FakeTensorMode(allow_fallback_kernels=False)

    def fake(value):
        if not isinstance(value, torch.Tensor):
            return value
        shell = torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
        return FakeTensor(mode, shell, value.device)

    def run():
        first, args, kwargs = tree_map(fake, arguments)
        with mode:
            return op.op(first, *args, **kwargs)

    return outcome(run)


def record(kind, name, problem):
    counts[kind] += 1
    if problem:
        counts[f"{kind} differ"] += 1
        failures[kind][name] = str(problem)[:200]


def check_values(op, name, arguments):
    try:
        wanted = call(op, tree_map(on_host, arguments))
    except Exception:
        return  # the CPU lacks it
    try:
        got = call(op, arguments)
        if "empty" not in name and name not in ("resize_", "resize_as_"):
            assert_close(tensors_in(got), tensors_in(wanted), check_device=False, equal_nan=True)
        record("values", name, None)
    except Exception as error:
        record("values", name, repr(error))


def check_gradients(op, name, arguments):
    inputs = [one for one in tensors_in(arguments) if one.requires_grad]

    def gradients(arguments):
        outputs = [one for one in tensors_in(call(op, arguments)) if one.requires_grad]
        leaves = [one for one in tensors_in(arguments) if one.requires_grad]
        return torch.autograd.grad(
            outputs, leaves, [*map(torch.ones_like, outputs)], allow_unused=True
        )

    try:
        gradients(tree_map(on_host, arguments))
    except Exception:
        return
    try:
        pairs = zip(inputs, gradients(arguments), strict=True)
        wrong = [
            grad.device for one, grad in pairs if grad is not None and grad.device != one.device
        ]
        record("gradients", name, wrong)
    except Exception as error:
        record("gradients", name, repr(error))


def check_devices(kind, op, name, arguments):
    if (wanted := by_fake_tensors(op, arguments)) is not None:
        got = outcome(lambda: call(op, arguments))
        record(kind, name, got != wanted and f"{got}, not {wanted}")


def with_one_on_host(arguments):
    last = tensors_in(arguments)[-1]
    return tree_map(lambda one: on_host(one) if one is last else one, arguments)


for op in op_db:
    name = f"{op.name}.{op.variant_test_name}".rstrip(".")
    if torch.float32 not in op.supported_dtypes("cpu") or "jiterator" in name:
        continue
    try:
        made = op.sample_inputs("cuda:1", torch.float32, requires_grad=op.supports_autograd)
        samples = [(s.input, s.args, s.kwargs) for s in itertools.islice(made, SAMPLES_EACH)]
    except Exception as error:
        record("samples", name, repr(error))
        continue
    counts["operators"] += 1
    for arguments in samples:
        check_values(op, name, arguments)
        check_gradients(op, name, arguments)
        check_devices("devices", op, name, arguments)
        if len(tensors_in(arguments)) > 1:
            check_devices("mixtures", op, name, with_one_on_host(arguments))

print(json.dumps({"counts": counts, "failures": failures}, indent=1))
assert counts["values"] > 1000 and counts["devices"] > 1000 and counts["mixtures"] > 200, counts
unknown = {name for names in failures.values() for name in names} - set(sys.argv[1:])
assert not unknown, sorted(unknown)
