"""A torch that is only a name, with which a program plants code of its own in the emulation."""

_TORCH = """
import linecache, os, textwrap
from _firstbad import records
from _firstbad.virtual import gaps, steps
from torch import _ops
records.write("emulated")

def plant(source, file="planted.py"):
    "Return the function `f` of some source, as if that were a file of the emulation."
    path, source = steps.EMULATION + file, textwrap.dedent(source)
    linecache.cache[path] = (len(source), None, source.splitlines(True), path)
    names = {"real": lambda call: call(), "op": _ops.call, "time": __import__("time")}
    exec(compile(source, path, "exec"), names)
    return names["f"]

fault = plant("def f(): {}['a label that the emulation has lost']", "fault.py")
mistake = plant("def f(): raise RuntimeError('CUDA error: device-side assert')", "mistake.py")
kernel = plant("def f(work): op(work)", "ops/kernel.py")

def audit(seconds=0.0, work=0, **results):
    "Say what the operators did, each as an argument and a result."
    if "virtual.audit" in os.environ["FIRSTBAD_INSTRUMENTS"]:
        results = {name: [pair] for name, pair in results.items()}
        records.write("audit", rank=0, results=results, seconds=seconds, work=work, is_cut=False)
"""


def add_torch(index, version="1", code="", **more):
    files = {"torch/_ops.py": "def call(work): work()\n"}
    index.add("torch", version, _TORCH + code, files=files, **more)


def script(lab, body="lib.work()", **keys):
    keys = {"dependencies": ["lib", "torch"], "gpus": 1} | keys
    return lab.script(f"import lib, torch\n{body}", **keys)


def working(body):
    """The code of a release of `lib`, whose `work` has this one line."""
    return f"import torch\ndef work():\n    {body}"
