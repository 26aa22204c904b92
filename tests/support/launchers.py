"""Stand-ins for torch, accelerate, deepspeed and trl: their launchers' flags, and their manners."""

_AGENT = """
import os, subprocess, sys, time

class ChildFailedError(Exception): pass

def start(count, port, command):
    place = {"WORLD_SIZE": str(count), "MASTER_PORT": str(port)}
    workers = [
        subprocess.Popen(
            [sys.executable, "-u", *command], start_new_session=True,
            env={**os.environ, **place, "RANK": str(n), "LOCAL_RANK": str(n)},
        )
        for n in range(count)
    ]
    while not any([w.poll() for w in workers]) and None in [w.poll() for w in workers]:
        time.sleep(0.01)
    for worker in workers:
        worker.terminate()
    if any([worker.wait() for worker in workers]):
        raise ChildFailedError("\\n====\\nFAILED")
"""
_PARSER = """
import argparse, json, os, sys
from torch import start

def parse(words, flags, switches=()):
    parser = argparse.ArgumentParser()
    for name, default in flags.items():
        spellings = {"--" + name, "--" + name.replace("_", "-")}
        kind = int if name.startswith("num_") or name.endswith("port") else str
        parser.add_argument(*spellings, dest=name, default=default, type=kind)
    for name in switches:
        parser.add_argument("--" + name, action="store_true")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    return parser.parse_args(words)
"""
_TORCHRUN = """
def main():
    flags = {"nproc_per_node": "1", "nnodes": "1:1", "master_addr": "", "master_port": 29500}
    got = parse(None, flags, ["standalone"])
    assert got.nnodes in ("1", "1:1"), "waiting for the other nodes"
    start(int(got.nproc_per_node), got.master_port, got.command)
if __name__ == "__main__": main()
"""
_ACCELERATE = """
def main(words=None):
    flags = dict.fromkeys(["num_processes", "num_machines", "main_process_ip", "main_process_port"])
    got = parse(words, flags | dict.fromkeys(["gpu_ids", "config_file"]), ["multi_gpu"])
    config = json.load(open(got.config_file)) if got.config_file else {}
    if (chosen := got.gpu_ids or config.get("gpu_ids", "all")) != "all":
        os.environ["CUDA_VISIBLE_DEVICES"] = chosen
    start(got.num_processes if got.multi_gpu or config else 1, got.main_process_port, got.command)
def cli(): main(sys.argv[2:])
if __name__ == "__main__": main()
"""
_DEEPSPEED = """
def main():
    got = parse(None, {"num_gpus": -1, "master_port": 29500, "include": ""})
    if got.include or got.num_gpus > 0:  # either overrides the variable
        chosen = got.include.partition(":")[2] or ",".join(map(str, range(got.num_gpus)))
        os.environ["CUDA_VISIBLE_DEVICES"] = chosen
    got.num_gpus = os.environ["CUDA_VISIBLE_DEVICES"].count(",") + 1
    line = ["-u", "-m", "deepspeed.launcher.launch", str(got.num_gpus), str(got.master_port)]
    import subprocess
    sys.exit(subprocess.call([sys.executable, *line, *got.command]))
"""
_DEEPSPEED_NODE = "import sys, torch\ntorch.start(int(sys.argv[1]), sys.argv[2], sys.argv[3:])"
_TRL = """
import sys
from accelerate.commands.launch import main as launch
def main(): launch([*sys.argv[2:], "job.py"])
"""


def add_launchers(index, add_torch=None):
    """`trl sft` runs job.py."""
    add_torch = add_torch or (lambda **parts: index.add("torch", "1", **parts))
    run = _PARSER + _TORCHRUN
    files = {"torch/distributed/run.py": run, "torch/distributed/launch.py": run}
    add_torch(code=_AGENT, files=files, scripts={"torchrun": "torch.distributed.run:main"})
    module = "accelerate.commands.launch"
    scripts = {"accelerate": f"{module}:cli", "accelerate-launch": f"{module}:main"}
    files = {"accelerate/commands/launch.py": _PARSER + _ACCELERATE}
    index.add("accelerate", "1", files=files, scripts=scripts, requires=["torch"])
    files, scripts = (
        {"deepspeed/launcher/launch.py": _DEEPSPEED_NODE},
        {"deepspeed": "deepspeed:main"},
    )
    index.add(
        "deepspeed", "1", _PARSER + _DEEPSPEED, files=files, scripts=scripts, requires=["torch"]
    )
    index.add("trl", "1", _TRL, scripts={"trl": "trl:main"}, requires=["accelerate"])
