# /// script
# requires-python = ">=3.10"
# dependencies = ["peft", "setuptools", "torch"]
#
# [tool.firstbad]
# title = "After importing peft, a forked worker cannot use the GPU"
# source = "https://github.com/huggingface/peft/issues/1877"
# package = "peft"
# good = "0.10.0"
# bad = "0.11.0"
# hold = ["torch==2.3.0"]
# gpus = 1
# expect = "RuntimeError: Cannot re-initialize CUDA in forked subprocess"
# ///
"""Importing peft must leave CUDA alone, so that forked workers can start it themselves."""

import multiprocessing

import peft  # noqa: F401
import torch


def work():
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return torch.ones(3, device=device).sum().item()


with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply(work) == 3
