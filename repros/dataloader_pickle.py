# /// script
# requires-python = ">=3.9"
# dependencies = ["accelerate", "torch"]
#
# [tool.firstbad]
# title = "A prepared DataLoader cannot be pickled"
# source = "https://github.com/huggingface/accelerate/pull/3074"
# package = "accelerate"
# good = "0.33.0"
# bad = "0.34.0"
# hold = ["torch==2.3.0"]
# expect = "PicklingError: Can't pickle <class 'accelerate.data_loader.DataLoaderShard'>"
# ///
"""A prepared DataLoader must survive a pickle round trip."""

import pickle

from accelerate import Accelerator
from torch.utils.data import DataLoader

loader = Accelerator(cpu=True).prepare(DataLoader(list(range(6)), batch_size=2))
copy = pickle.loads(pickle.dumps(loader))

batches = [batch.tolist() for batch in copy]
assert batches == [[0, 1], [2, 3], [4, 5]], f"the copy yields {batches}"
