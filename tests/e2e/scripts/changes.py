# /// script
# dependencies = ["torch", "numpy", "six"]
#
# [tool.firstbad]
# title = "A change that is planted in the later of two releases, of six or of torch"
# package = "six"
# gpus = 1
# ///
import sys

import six
import torch
from _firstbad.virtual import labels

is_later = six.__version__ >= "1.16" and torch.__version__ >= "2.7"
change = sys.argv[1] if is_later else None

library = torch.library.Library("mine", "DEF")
library.define("scale(Tensor x) -> Tensor")
library.impl("scale", lambda x: x * (3 if change == "kernel" else 2), "CPU")

x = torch.ones(4, device="cuda")
if change == "fault":
    labels.settle = None
x = x + torch.full(
    [4], 2.0 if change == "value" else 1.0, device=None if change == "devices" else 0
)
torch.testing.assert_close(torch.ops.mine.scale(x).cpu(), torch.full([4], 4.0))
