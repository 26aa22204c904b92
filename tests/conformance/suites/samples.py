"""torch's samples, and the means to run them on both sides and compare."""

import itertools

import torch
from torch.utils._pytree import tree_flatten, tree_map

DTYPES = [
    torch.float32, torch.float16, torch.bfloat16, torch.float64, torch.int64, torch.int32,
    torch.int16, torch.int8, torch.uint8, torch.bool, torch.complex64, torch.complex128,
    torch.complex32,
]  # fmt: skip
GPU = torch.device("cuda", torch.cuda.device_count() - 1)
"""The last, since a tensor that goes astray most likely lands on the first."""


def operators():
    from torch.testing._internal.common_methods_invocations import op_db  # takes seconds

    return {f"{op.name}.{op.variant_test_name}".rstrip("."): op for op in op_db}


def short(dtype):
    return str(dtype).rpartition(".")[2]


def spread(items, most):
    """Take up to `most`, from all over a list that is sorted by kind."""
    return items[:: -(-len(items) // most) or 1]


def drew():
    """Whether the GPU's generator was used since it was seeded. The CPU's draws other numbers."""
    return bool(torch.cuda.get_rng_state(GPU)[-8:].any())


def samples(op, device, dtype, most, requires_grad=False):
    torch.manual_seed(0)
    made = list(itertools.islice(op.sample_inputs(device, dtype, requires_grad), 20 * most))
    chosen = [(one.input, one.args, one.kwargs) for one in spread(made, most)]
    # Some are views of others, and their copies on the host would not be.
    return [changed(one, lambda t: t.detach().requires_grad_(t.requires_grad)) for one in chosen]


def call(op, arguments):
    first, args, kwargs = arguments
    return op(first, *args, **kwargs)


def tensors_in(value):
    if isinstance(value, (tuple, list)):  # old pytrees do not know all named tuples
        return [tensor for part in value for tensor in tensors_in(part)]
    return [one for one in tree_flatten(value)[0] if isinstance(one, torch.Tensor)]


def changed(arguments, change):
    """Apply `change` to each tensor, once however often it is among them."""
    new = {id(one): change(one) for one in tensors_in(arguments)}
    return tree_map(lambda one: new.get(id(one), one), arguments)


def moved(tensor, *where):
    return tensor.detach().to(*where, copy=True).requires_grad_(tensor.requires_grad)


def gradients(results, leaves):
    outputs = [one for one in tensors_in(results) if one.requires_grad]
    leaves = [one for one in tensors_in(leaves) if one.requires_grad]
    if not outputs or not leaves:
        return []
    dense = [one if one.layout == torch.strided else one.to_dense() for one in outputs]
    return torch.autograd.grad(dense, leaves, [*map(weights, dense)], allow_unused=True)


def weights(like):
    """Unequal ones, under which the gradient of a softmax or a norm is not zero."""
    steps = torch.arange(like.numel()).remainder(3).add(1).div(2)
    return steps.view(like.shape).to(like.dtype).to(like.device)


def on_host(arguments):
    def named(value):
        return "cpu" if isinstance(value, (str, torch.device)) and "cuda" in str(value) else value

    return tree_map(named, changed(arguments, lambda one: moved(one, "cpu")))


def agree(got, wanted, has_values=True, tolerance=1e-4):
    """Compare two lists of tensors, as closely as the rounding of their type allows."""
    for ours, theirs in zip(got, wanted, strict=True):
        assert (ours is None) == (theirs is None), "only one side has a gradient"
        if ours is None:
            continue
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), (ours, theirs)
        if has_values and ours.numel():
            is_inexact = ours.is_floating_point() or ours.is_complex()
            rough = max(8 * torch.finfo(ours.dtype).eps, tolerance) if is_inexact else 0
            ours, theirs = (dense(one).to(torch.complex128) for one in (ours, theirs))
            size = theirs.abs().nan_to_num(0, 0, 0).max().item()
            torch.testing.assert_close(
                ours, theirs, rtol=rough, atol=rough * max(size, 1), equal_nan=True
            )


def dense(tensor):
    tensor = tensor.detach().cpu()
    return tensor if tensor.layout == torch.strided else tensor.to_dense()
