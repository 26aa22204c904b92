"""Tell a model that really mixes devices from virtual GPUs that only say so.

Many models make a tensor on the CPU, or add the results of parts that `device_map` has put on
different GPUs. CUDA refuses those too. Such an error is excused only if, in a second run,

- each earlier call left its results where its inputs were, unless it was told a device, and
- torch's own FakeTensorMode, which knows nothing of virtual GPUs, refuses the failing call too.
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

_REFUSAL = re.compile(r"same device|should be the same|Device Propagation|expected device")
_OF_A_MASK = "invalid dtype for bias"
_MISMATCHED = [torch.bfloat16, torch.float32]
"""The types of a query and its mask that the CPU takes, and CUDA's efficient attention does not."""
_CPU = torch.device("cpu")
_INDEXING = (torch.ops.aten.index, torch.ops.aten.index_put, torch.ops.aten.index_put_)
_MOVING = {"to", "cpu", "cuda", "type", "type_as", "_pack_padded_sequence", "__get__", "__set__"}


@contextlib.contextmanager
def unless_the_model_mixes(again):
    try:
        yield
    except RuntimeError as error:
        if not _REFUSAL.search(str(error)) and _OF_A_MASK not in str(error):
            raise
        with contextlib.suppress(RuntimeError), _Audit() as audit, _Witness() as witness:
            again()
        if _OF_A_MASK in str(error):
            if not audit.mask_is_wider:
                raise
        elif witness.failed is None or not _torch_refuses(*witness.failed):
            raise
        raise Unfit(f"CUDA refuses it too: {line_of(error)}") from error


def line_of(error):
    """Return the last line of transformers' that an error came through."""
    frames = traceback.extract_tb(error.__traceback__)
    frames = [one for one in frames if "transformers" in Path(one.filename).parts] or frames
    return f"{Path(frames[-1].filename).name}:{frames[-1].lineno}: {frames[-1].line}"


class _Audit(TorchFunctionMode):
    mask_is_wider = False

    def __torch_function__(self, function, kinds, args=(), kwargs=None):
        kwargs = kwargs or {}
        given = list(tensors_in((args, kwargs)))
        name = getattr(function, "__name__", "")
        if name == "scaled_dot_product_attention":
            self.mask_is_wider = [one.dtype for one in given[::3]] == _MISMATCHED
        result = function(*args, **kwargs)
        is_told = kwargs.get("device") is not None or name in _MOVING
        if not is_told and not isinstance(function, torch._ops.OpOverload):
            places = _places(given) - {_CPU} or {_CPU}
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


def _torch_refuses(op, args, kwargs):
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
            return bool(_REFUSAL.search(str(error)))
    return False
