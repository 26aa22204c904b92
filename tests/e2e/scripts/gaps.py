# /// script
# dependencies = ["torch", "numpy", "setuptools"]
#
# [tool.firstbad]
# title = "What needs a real GPU, behind an `except` that hides it"
# package = "torch"
# gpus = 1
# ///
import contextlib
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
    import triton

    @triton.jit
    def fill(pointer):
        pass

    fill[(1,)](torch.ones(1, device="cuda"))


def driver():
    torch.cuda.cudart()


with contextlib.suppress(Exception):
    globals()[sys.argv[1]]()
