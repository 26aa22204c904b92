# /// script
# dependencies = ["torch", "numpy", "setuptools"]
#
# [tool.firstbad]
# title = "Faults that are planted in the emulation, and mistakes that CUDA would refuse too"
# package = "torch"
# gpus = 2
# ///
"""Each test of `Gaps` is to be a skip, and each of `Mistakes` a failure. Others end the process."""

import contextlib
import ctypes
import os
import sys
import threading
import time
import unittest
from unittest import mock

import torch
import torch.distributed as dist
from _firstbad.virtual import devices, labels
from torch import nn

x = torch.ones(2, 3, device="cuda")


def broken():
    """Make every operator fail in the emulation's code."""
    return mock.patch.object(labels, "settle", None)


class Gaps(unittest.TestCase):
    def test_in_an_operator(self):
        with broken():
            x + x

    def test_in_an_operator_and_caught(self):
        with broken(), contextlib.suppress(TypeError):
            x + x

    def test_in_a_method_and_caught(self):
        with mock.patch.object(devices, "disguised", None), contextlib.suppress(TypeError):
            x.to("cuda:1")
        self.fail("it has taken another branch")

    def test_in_a_backward_pass(self):
        loss = (x.clone().requires_grad_() * 2).sum()
        with broken():
            loss.backward()

    def test_in_a_thread(self):
        with broken():
            thread = threading.Thread(target=x.neg)
            thread.start()
            thread.join()

    def test_in_a_worker(self):
        loader = torch.utils.data.DataLoader([0], num_workers=1, collate_fn=torch.tensor)
        with mock.patch.object(devices, "gpu_named", None):
            list(loader)

    def test_a_cuda_graph(self):
        with contextlib.suppress(RuntimeError):
            torch.cuda.CUDAGraph()

    def test_an_operator_with_only_a_cuda_kernel(self):
        library = torch.library.Library("mine", "DEF")
        library.define("double_it(Tensor x) -> Tensor")
        library.impl("double_it", lambda x: 2 * x, "CUDA")
        with contextlib.suppress(RuntimeError):
            torch.ops.mine.double_it(x)

    def test_the_driver(self):
        with contextlib.suppress(RuntimeError):
            torch.cuda.cudart()

    def test_an_attribute_that_a_stand_in_lacks(self):
        stream = torch.cuda.Stream()
        del stream.cuda_stream
        print(stream.cuda_stream)

    def test_a_keyword_that_a_stand_in_lacks(self):
        torch.cuda.current_stream().synchronize(non_blocking=True)


class Mistakes(unittest.TestCase):
    def test_shapes(self):
        x @ x

    def test_shapes_under_autocast(self):
        with torch.autocast("cuda"):
            x @ x

    def test_shapes_in_a_backward_pass(self):
        doubled = x.clone().requires_grad_() * 2
        doubled.register_hook(lambda grad: grad @ grad)
        doubled.sum().backward()

    def test_devices(self):
        x + x.cpu()

    def test_no_such_device(self):
        x.to("gpu")

    def test_memory(self):
        torch.empty(2**45, device="cuda")

    def test_ragged_data(self):
        torch.tensor([[1], [1, 2]], device="cuda")

    def test_a_scalar_for_several_gpus(self):
        nn.DataParallel(nn.Identity())(x.sum())

    def test_a_type_that_the_host_lacks(self):
        torch.ones(2, dtype=torch.long).softmax(0)

    def test_an_attribute_that_no_gpu_has(self):
        print(torch.cuda.get_device_properties(0).total_mem)

    def test_endless_recursion(self):
        def deeper(tensor):
            return deeper(tensor.to("cuda") + 1)

        deeper(x)


def slow():
    large = torch.ones(2000, 2000, device="cuda")
    while True:
        large @ large


def endless():
    while True:
        x.mul_(1)


def crash():
    library = torch.library.Library("mine", "DEF")
    library.define("crash(Tensor x) -> Tensor")
    library.impl("crash", lambda x: ctypes.string_at(0), "CPU")
    torch.ops.mine.crash(x)


def deadlock():
    dist.init_process_group("nccl")
    if os.environ["RANK"] == "1":
        time.sleep(1000)
    dist.barrier()


if sys.argv[1:]:
    globals()[sys.argv[1]]()
else:
    unittest.main()
