# /// script
# dependencies = [
#     "torch", "accelerate", "transformers", "datasets", "deepspeed", "torchvision", "torchdata",
#     "numpy", "pytest", "setuptools",
# ]
#
# [tool.firstbad]
# title = "The scripts in accelerate's wheel with which it tests several GPUs"
# package = "torch"
# gpus = 2
# files = ["tally.py", "mrpc.py"]
# timeout = 3600
# ///
"""A check is one script, on two ranks. Arguments choose scripts by name.

Those that train on MRPC get small models under the names that they load, and made-up sentences.
"""

import importlib.util
import os
import re
import runpy
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tally

SCRIPTS = Path(importlib.util.find_spec("accelerate").origin).parent / "test_utils" / "scripts"
SECONDS = 300
FSDP = {
    "ACCELERATE_USE_FSDP": "true",
    "FSDP_AUTO_WRAP_POLICY": "TRANSFORMER_BASED_WRAP",
    "FSDP_TRANSFORMER_CLS_TO_WRAP": "BertLayer",
    "FSDP_STATE_DICT_TYPE": "FULL_STATE_DICT",
    "FSDP_OFFLOAD_PARAMS": "false",
    "FSDP_USE_ORIG_PARAMS": "true",
}
ZERO = {
    "ACCELERATE_USE_DEEPSPEED": "true",
    "ACCELERATE_DEEPSPEED_ZERO_STAGE": "2",
    "ACCELERATE_GRADIENT_ACCUMULATION_STEPS": "1",
}
RESUMED = [["--partial_train_epoch", "1"], ["--resume_from_checkpoint", "epoch_0"]]
PLANS = {
    "test_checkpointing": (FSDP, RESUMED),
    "test_peak_memory_usage": (FSDP, [[]]),
    "test_performance": (ZERO, [["--num_epochs", "1"]]),
    "test_ds_alst_ulysses_sp": (ZERO, [[]]),
}
"""A script's variables and the arguments of its launches, where it has more than a plain one."""
ONLY_LOOK = ("test_cli", "test_notebook")
"""These leave CUDA alone in their own process."""
UNFIT = {"test_ds_multiple_model": "its DeepSpeed configs are not in the wheel"}


def as_a_rank(script, *arguments):
    """Run a script in this process, and print how it went."""
    if "external_deps" in script:
        __import__("mrpc").install()
    sys.argv = [script, *arguments]
    with tally.check("@"):
        runpy.run_path(script, run_name="__main__")
        # Most of them would pass on the CPU too.
        assert sys.modules["torch"].cuda.is_initialized() or Path(script).stem in ONLY_LOOK


def launch(script, arguments, variables, folder):
    """Return the first outcome of the ranks that is not `ok`, and its reason."""
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
    own = [{**shared, "LOCAL_WORLD_SIZE": "2", "RANK": rank, "LOCAL_RANK": rank} for rank in "01"]
    if script.stem == "test_notebook":  # it starts its ranks itself
        own = [{"ACCELERATE_NUM_PROCESSES": "2"}]
    command = [sys.executable, os.path.abspath(__file__), "--rank", str(script), *arguments]
    logs, ranks = [Path(folder, f"rank{at}.log") for at in range(len(own))], []
    for log, one in zip(logs, own, strict=True):
        with log.open("w") as output:
            env = {**os.environ, "OMP_NUM_THREADS": "1", "TRACEBACKS": "1", **variables, **one}
            ranks.append(
                subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output)
            )
    end = time.monotonic() + SECONDS
    while time.monotonic() < end and any(rank.poll() is None for rank in ranks):
        time.sleep(0.1)
    codes = [rank.poll() for rank in ranks]
    for rank in ranks:
        rank.kill()
        rank.wait()
    text = "\n".join(log.read_text(errors="replace") for log in logs)
    said = re.search(r"^(gap) @: (.*)", text, re.M) or re.search(r"^(WRONG) @: (.*)", text, re.M)
    if not said and set(codes) == {0} and "ok @" in text:
        return "ok", ""
    for log in logs:
        print(*(f"    {line}" for line in log.read_text().splitlines()[-40:]), sep="\n")
    return said.groups() if said else ("WRONG", f"the ranks ended with {codes}")


def run(script):
    if script.stem in UNFIT:
        return "unfit", UNFIT[script.stem]
    variables, launches = PLANS.get(script.stem, ({}, [[]]))
    with tempfile.TemporaryDirectory() as folder:
        for one in Path("models").iterdir():
            Path(folder, one.name).symlink_to(one.resolve())
        outcomes = (launch(script, arguments, variables, folder) for arguments in launches)
        return next((one for one in outcomes if one[0] != "ok"), ("ok", ""))


def main():
    __import__("mrpc").save_models(Path("models"))
    for script in sorted(SCRIPTS.rglob("test_*.py")):
        if tally.chosen(script.stem):
            outcome, reason = run(script)
            print(f"{outcome} {script.stem}: {reason}".rstrip(": "), flush=True)
    tally.finish()


if sys.argv[1:2] == ["--rank"]:
    as_a_rank(*sys.argv[2:])
else:
    main()
