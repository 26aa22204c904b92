"""Recognise a launcher in the words of a command, and read its flags."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import Any

from firstbad.commands.inputs.text import read_text
from firstbad.model.basics.text import counted, one_line
from firstbad.model.errors import BadInput
from firstbad.model.launching.launch import launcher_in
from firstbad.model.repro import Launcher
from firstbad.trials.gpus.survey import survey

_COUNTS = ("nproc_per_node", "num_processes", "num_gpus", "num_accelerators")
_CHOICES = ("include", "gpu_ids")
_ABBREVIATED = ("nproc_per_node", "include")
VISIBLE = "CUDA_VISIBLE_DEVICES"
_CONFIGS = ("config_file", "accelerate_config")
# Where and how many is firstbad's to say: one machine, on loopback, on a free port.
_PLACES = re.compile(
    r"rdzv_\w+|master_(addr|port)|main_process_(ip|port)|nnodes|num_machines|(node|machine)_rank"
)
_AS_IT_IS = {"nnodes": "1", "num_machines": "1", "node_rank": "0", "machine_rank": "0"}
# The launchers' flags that take no value. Any other takes the next word, unless that is a script.
_SWITCHES = re.compile(
    r"[mqh]|module|standalone|run_path|quiet|debug|cpu|tpu|ipex|fp16|multi_gpu|same_network"
    r"|(no|use|dynamo_use)_\w+|downcast_bf16|tpu_cluster|tpu_use_sudo|enable_cpu_affinity"
    r"|force_multi|save_pid|elastic_training|bind_cores_to_rank|virtual_local_rank"
)
_OURS = {"torchrun": Launcher.TORCHRUN, "accelerate": Launcher.ACCELERATE}
_PACKAGES = {"torchrun": "torch", "torch.distributed.launch": "torch"}


@dataclass(frozen=True)
class LaunchLine:
    name: str
    flags: tuple[str, ...]
    script: tuple[str, ...]
    """With its arguments. Empty if it cannot be told from the flags."""

    @property
    def package(self) -> str:
        return _PACKAGES.get(self.name, self.name)

    @property
    def ours(self) -> Launcher | None:
        """The launcher, if firstbad can write its line anew. Any other runs as it was typed."""
        runs_python = {"--no-python", "--no_python"}.isdisjoint(self.flags)
        return _OURS.get(self.name) if runs_python else None

    def value(self, *names: str) -> str | None:
        given = {name: value for name, value, _ in _read_flags(self.flags, self.name == "trl")}
        return next((given[name] for name in names if name in given), None)

    def ranks(self, folder: Path, variables: Mapping[str, str]) -> int | None:
        """Count the ranks that it starts. None where that depends on the machine."""
        count = self.value(*_COUNTS)
        if count is None and (config := self._config(folder)):
            count = str(config.get("num_processes"))
        if count is None and self.package in ("torch", "trl") and not self.value(*_CONFIGS):
            count = "1"
        if count is None and self.name == "accelerate" and self.value("cpu") is not None:
            count = "1"
        if count and count.isdecimal():
            return int(count)
        return len(self.gpu_ids(folder) or gpu_ids_in(variables.get(VISIBLE, ""))) or None

    def gpu_ids(self, folder: Path) -> tuple[str, ...]:
        """List the GPUs that its flags or its config choose."""
        named = self.value(*_CHOICES) or self._config(folder).get("gpu_ids")
        return gpu_ids_in(re.sub(r"^[\w.-]+:|[][ ]", "", str(named)))

    def takes_every_gpu(self) -> bool:
        """Whether, with no count given, it starts a rank on each GPU of the machine."""
        count = self.value(*_COUNTS)
        return count in ("gpu", "auto") or (count is None and not self.value(*_CONFIGS))

    def kept_and_dropped(self, folder: Path) -> tuple[list[str], list[str]]:
        """Split the flags into those to pass on, and those that say where to run."""
        kept, dropped = [], []
        for name, value, words in _read_flags(self.flags):
            if name == "gpu_ids":
                continue  # the probe is given just those
            if _PLACES.fullmatch(name) or name == "standalone":
                dropped += [" ".join(words)] if _AS_IT_IS.get(name) != value else []
            elif name in _CONFIGS:
                kept += [words[0].partition("=")[0], value]
            elif name not in _COUNTS:
                kept += words
        if str(machines := self._config(folder).get("num_machines", 1)) != "1":
            dropped.append(f"its config's num_machines: {machines}")
        return kept, dropped

    def _config(self, folder: Path) -> dict[str, object]:
        """Read accelerate's config file as accelerate does."""
        name = self.value(*_CONFIGS)
        # trl also has configs of its own, by name.
        if not name or (self.name == "trl" and not os.path.isfile(folder / name)):
            return {}
        import yaml

        path = folder / name
        text = read_text(path, 1 << 20)
        try:
            return dict(json.loads(text) if path.suffix == ".json" else yaml.safe_load(text) or {})
        except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
            said = one_line(str(error))
            raise BadInput(f"--command: {path} is not a valid config: {said}") from None


def usual_ranks(launch: LaunchLine, options: Mapping[str, Any]) -> tuple[int, str]:
    """Count the ranks of a line that leaves that to this machine, and say so."""
    unsaid = "--command does not say how many processes to start"
    cache = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    home = os.path.expanduser(os.environ.get("HF_HOME", f"{cache}/huggingface"))
    saved = Path(home, "accelerate", "default_config.yaml")
    if launch.name == "accelerate" and not launch.value(*_CONFIGS) and saved.exists():
        raise BadInput(
            f"{unsaid}, and a probe does not read your saved config. "
            f"Add --config_file {saved} to the line, or pass --ranks."
        )
    is_here = not (options.get("ray") or options.get("exec_prefix"))
    gpus = len(survey().offered) if is_here else 0
    # Without GPUs, accelerate starts one process, unless it is asked for several.
    count = max(gpus, int(launch.name == "accelerate"))
    least = 1 if launch.value("multi_gpu") is None else 2
    if not (is_here and launch.takes_every_gpu() and count >= least):
        raise BadInput(f"{unsaid}. Pass --ranks.")
    said = f"{counted(count, 'rank')}, as {launch.name} would on this machine"
    return count, f"{unsaid}, so it gets {said}; see --ranks."


def gpu_ids_in(text: str) -> tuple[str, ...]:
    """Read a list such as `6,7`, up to the first entry that is no GPU."""
    words = (word.strip() for word in text.split(","))
    return tuple(takewhile(re.compile(r"\d+|(GPU|MIG)-[\w/-]+").fullmatch, words))


def launch_line_in(words: Sequence[str]) -> LaunchLine | None:
    if not (found := launcher_in(words)):
        return None
    name, rest = found
    if name == "trl":  # it has commands of its own, and no script
        return LaunchLine(name, tuple(rest), ())
    start = sum(len(typed) for _, _, typed in _read_flags(rest))
    script = dropwhile(lambda word: word == "--", rest[start:])
    return LaunchLine(name, tuple(rest[:start]), tuple(script))


def _read_flags(words: Sequence[str], to_the_end: bool = False) -> list[tuple[str, str, list[str]]]:
    """List each flag's name, its value and its words as typed, up to the script or module."""
    flags, rest = [], [*words]
    while rest and (to_the_end or (rest[0].startswith("-") and rest[0] != "--")):
        typed = [rest.pop(0)]
        flag, equals, value = typed[0].partition("=")
        if short := re.fullmatch(r"-i(=?)(.*)", typed[0]):  # deepspeed's
            flag, equals, value = "--include", short[1] or short[2], short[2]
        name = flag.lstrip("-").replace("-", "_")
        if len(name) > 3:  # argparse takes `--nproc`
            name = next((one for one in _ABBREVIATED if one.startswith(name)), name)
        following = rest[0] if rest else "-"
        is_value = not (following.endswith(".py") or re.match(r"-\D|-$", following))
        if is_value and flag[:1] == "-" and not equals and not _SWITCHES.fullmatch(name):
            typed.append(value := rest.pop(0))
        flags.append((name, value, typed))
    return flags
