# /// script
# dependencies = ["accelerate", "torch", "numpy", "setuptools"]
#
# [tool.firstbad]
# title = "The scripts with which accelerate tests a machine's GPUs"
# package = "accelerate"
# ranks = 2
# gpus = 2
# launcher = "accelerate"
# ///
import importlib
import sys

from accelerate import PartialState

assert PartialState().device.type == "cuda"
importlib.import_module(f"accelerate.test_utils.scripts.{sys.argv[1]}").main()
