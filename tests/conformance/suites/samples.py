"""torch's samples of its operators, and the means to take them apart."""

import itertools

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_map

DTYPES = [
    torch.float32, torch.float16, torch.bfloat16, torch.float64, torch.int64, torch.int32,
    torch.int16, torch.int8, torch.uint8, torch.bool, torch.complex64, torch.complex128,
    torch.complex32,
]  # fmt: skip
OPERATORS = {f"{op.name}.{op.variant_test_name}".rstrip("."): op for op in op_db}


def short(dtype):
    return str(dtype).rpartition(".")[2]


def samples(op, device, dtype, most, requires_grad=False):
    """Make up to `most`, from all over the list, which is sorted by kind."""
    torch.manual_seed(0)
    made = list(itertools.islice(op.sample_inputs(device, dtype, requires_grad), 20 * most))
    return [(one.input, one.args, one.kwargs) for one in made[:: -(-len(made) // most) or 1]]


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
    return tensor.detach().to(*where).requires_grad_(tensor.requires_grad)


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


def agree(got, wanted, has_values=True):
    """Compare two lists of tensors, as closely as the rounding of their type allows."""
    for ours, theirs in zip(got, wanted, strict=True):
        assert (ours is None) == (theirs is None), "only one side has a gradient"
        if ours is None:
            continue
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), (ours, theirs)
        if has_values and ours.numel():
            is_inexact = ours.is_floating_point() or ours.is_complex()
            rough = max(8 * torch.finfo(ours.dtype).eps, 1e-4) if is_inexact else 0
            ours, theirs = (dense(one).to(torch.complex128) for one in (ours, theirs))
            size = theirs.abs().nan_to_num(0, 0, 0).max().item()
            torch.testing.assert_close(
                ours, theirs, rtol=rough, atol=rough * max(size, 1), equal_nan=True
            )


def dense(tensor):
    tensor = tensor.detach().cpu()
    return tensor if tensor.layout == torch.strided else tensor.to_dense()
