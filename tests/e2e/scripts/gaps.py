# /// script
# dependencies = ["torch", "numpy", "setuptools"]
#
# [tool.firstbad]
# title = "What needs a real GPU, behind an `except` that hides it"
# package = "torch"
# gpus = 1
# ///
import contextlib
import ctypes
import subprocess
import sys

import torch


def graph():
    torch.cuda.CUDAGraph()


def extension():
    library = torch.library.Library("mine", "DEF")
    library.define("double_it(Tensor x) -> Tensor")
    library.impl("double_it", lambda x: 2 * x, "CUDA")
    torch.ops.mine.double_it(torch.ones(1, device="cuda"))


def kernel():
    """It writes beyond its tensor."""
    global tl
    import triton
    import triton.language as tl

    @triton.jit
    def fill(pointer):
        tl.store(pointer + tl.arange(0, 64), 0.0)

    fill[(1,)](torch.ones(1, device="cuda"))


def waiting():
    """Its first program waits for its second."""
    global tl
    import triton
    import triton.language as tl

    @triton.jit
    def meet(pointer):
        tl.atomic_add(pointer, 1)
        while tl.atomic_add(pointer, 0) < 2:
            pass

    meet[(2,)](torch.zeros(1, dtype=torch.int32, device="cuda"))


def explain():
    import torch._dynamo

    torch._dynamo.explain(torch.sin)(torch.ones(1, device="cuda"))


def nvml():
    ctypes.CDLL("libnvidia-ml.so.1").nvmlUnitGetCount(ctypes.byref(ctypes.c_uint()))


def smi():
    subprocess.run(["nvidia-smi", "--query-gpu=ecc.mode.current", "--format=csv"], check=True)


def driver():
    torch.cuda.cudart()


with contextlib.suppress(Exception):
    globals()[sys.argv[1]]()
