"""Count how two files of `outcomes.py` differ: first a real GPU's, then a virtual one's.

Further arguments name the kinds of difference to list.
"""

import re
import sys
from collections import Counter
from pathlib import Path


def read(path):
    return dict(line.split("\t") for line in Path(path).read_text().splitlines() if "\t" in line)


def kind_of(real, virtual):
    if real.startswith("!"):
        return "both-refuse" if virtual.startswith("!") else "lenient"
    if virtual.startswith("!"):
        return "gap" if re.search("needs a real GPU|on the CPU", virtual) else "strict"
    return "same" if real == virtual else "other-results"


real, virtual = map(read, sys.argv[1:3])
kinds = {key: kind_of(real[key], virtual[key]) for key in real if key in virtual}
for key in (key for key, kind in kinds.items() if kind in sys.argv[3:]):
    print(key, real[key], virtual[key], sep="\n    ")
print(len(kinds), "calls:", dict(Counter(kinds.values())))
