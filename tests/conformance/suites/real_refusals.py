"""Tell what CUDA really refuses in a model from what only virtual GPUs do.

Many models make a tensor on the CPU, add the results of parts that `device_map` has put on
different GPUs, or use a type that a CUDA kernel lacks. Such an error is excused only if, in a
second run, each earlier call left its results where its inputs were, and torch itself speaks
against the failing call: FakeTensorMode about devices, and `op_db` about types.
"""

import contextlib
import re
import traceback
from pathlib import Path

import torch
from steps import tensors_in
from tally import Unfit
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_map

_OF_DEVICES = r"same device|cuda.* should be the same|Device Propagation|device between"
_OF_TYPES = r"same dtype|expected scalar type"
_CPU = torch.device("cpu")
_INDEXING = (torch.ops.aten.index, torch.ops.aten.index_put, torch.ops.aten.index_put_)
_MOVING = {"to", "cpu", "cuda", "type", "type_as", "_pack_padded_sequence", "__get__", "__set__"}


@contextlib.contextmanager
def unless_cuda_refuses(again):
    try:
        yield
    except RuntimeError as error:
        judge = next((one for words, one in _JUDGES.items() if re.search(words, str(error))), None)
        if judge is None:
            raise
        with contextlib.suppress(RuntimeError), _Audit() as audit, _Witness() as witness:
            again()
        failed = witness.failed if judge is _mixes_devices else audit.failed
        if failed is None or not judge(*failed):
            raise
        raise Unfit(f"CUDA refuses it too: {_line_of(error)}") from error


@contextlib.contextmanager
def unless_it_fails_anyway(*references):
    """After an error, blame the model if a reference is unfit because of the same line."""
    try:
        yield
    except Unfit:
        raise
    except Exception as error:
        for reference in references:
            try:
                reference()
            except Unfit as other:
                # The CPU may stop sooner, at a kernel that it lacks for bfloat16.
                is_later = "Unsupported dtype" in str(other) and re.search(_OF_TYPES, str(error))
                if is_later or _line_of(other.__cause__) == _line_of(error):
                    raise Unfit(f"it fails there anyway: {error}") from error
        raise


@contextlib.contextmanager
def autocast_as_on_cuda():
    """Autocast on the CPU, with float32 for what torch's tests list as such for CUDA."""
    from torch.testing._internal.autocast_test_lists import AutocastTestLists

    lists = AutocastTestLists(torch.device("meta"))
    names = {row[0] for row in (*lists.torch_fp32, *lists.nn_fp32)}
    names.add("normalize")  # whose `norm` a mode does not see

    def widen(one):
        return one.float() if torch.is_tensor(one) and one.dtype == torch.bfloat16 else one

    class Widening(TorchFunctionMode):
        def __torch_function__(self, function, kinds, args=(), kwargs=None):
            if getattr(function, "__name__", "") in names:
                args = tree_map(widen, args)
            return function(*args, **kwargs or {})

    with torch.autocast("cpu", torch.bfloat16), Widening():
        yield


def _line_of(error):
    """Return the last line of transformers' that an error came through."""
    frames = traceback.extract_tb(error.__traceback__)
    frames = [one for one in frames if "transformers" in Path(one.filename).parts] or frames
    return f"{Path(frames[-1].filename).name}:{frames[-1].lineno}: {frames[-1].line}"


class _Audit(TorchFunctionMode):
    failed = None

    def __torch_function__(self, function, kinds, args=(), kwargs=None):
        kwargs = kwargs or {}
        given = list(tensors_in((args, kwargs)))
        name = getattr(function, "__name__", "")
        try:
            result = function(*args, **kwargs)
        except RuntimeError:
            self.failed = (name, kwargs.get("mode", ""), given)
            raise
        is_told = kwargs.get("device") is not None or name in _MOVING
        if not is_told and not isinstance(function, torch._ops.OpOverload):
            places = _places(given) - {_CPU}
            if all(one.device == _CPU or not one.dim() for one in given):  # as a size, maybe
                places.add(_CPU)
            made = [one for one in tensors_in(result) if all(one is not old for old in given)]
            strays = _places(made) - places
            assert not strays, f"{name} took tensors on {places}, and gave one on {strays}"
        return result


def _places(value):
    return {one.device for one in tensors_in(value)}


class _Witness(TorchDispatchMode):
    failed = None

    def __torch_dispatch__(self, op, kinds, args=(), kwargs=None):
        try:
            return op(*args, **kwargs or {})
        except RuntimeError:
            self.failed = (op, args, kwargs or {})
            raise


def _mixes_devices(op, args, kwargs):
    # FakeTensorMode does not look at these operators' devices. The rules are from ATen's source.
    if op.overloadpacket is torch.ops.aten.convolution:
        return len(_places(args)) > 1
    if op.overloadpacket in _INDEXING and _places(args[1]) - {_CPU, args[0].device}:
        return True
    mode = FakeTensorMode()

    def fake(one):
        if not torch.is_tensor(one):
            return one
        return FakeTensor(mode, torch.empty(one.shape, dtype=one.dtype, device="meta"), one.device)

    with _disable_current_modes():
        args, kwargs = tree_map(fake, (args, kwargs))
        try:
            with mode:
                op(*args, **kwargs)
        except Exception as error:
            return bool(re.search(_OF_DEVICES, str(error)))
    return False


def _lacks_bfloat16(name, variant, given):
    from torch.testing._internal.common_methods_invocations import op_db

    entries = [one for one in op_db if one.name.rpartition(".")[2] == name.rstrip("_")]
    entries = [one for one in entries if one.variant_test_name == variant]
    is_lacking = any(torch.bfloat16 not in one.supported_dtypes("cuda") for one in entries)
    return is_lacking and given[0].dtype == torch.bfloat16


def _has_a_wider_mask(name, variant, given):
    """The CPU takes it. CUDA's efficient attention, the first kernel to take masks, does not."""
    types = [one.dtype for one in given[::3]]
    return name == "scaled_dot_product_attention" and types == [torch.bfloat16, torch.float32]


_JUDGES = {
    _OF_DEVICES: _mixes_devices,
    "not implemented for 'BFloat16'": _lacks_bfloat16,
    "invalid dtype for bias": _has_a_wider_mask,
}
