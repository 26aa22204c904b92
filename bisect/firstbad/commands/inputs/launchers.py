"""Recognise a launcher in the words of a command, and read its flags."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from firstbad.commands.inputs.text import read_text
from firstbad.model.errors import BadInput
from firstbad.model.launch import launcher_in
from firstbad.model.repro import Launcher
from firstbad.model.text import one_line

_COUNTS = ("nproc_per_node", "num_processes", "num_gpus", "num_accelerators")
_CHOICES = ("include", "gpu_ids")
VISIBLE = "CUDA_VISIBLE_DEVICES"
_CONFIGS = ("config_file", "accelerate_config")
# Where and how many is firstbad's to say: one machine, on loopback, on a free port.
_PLACES = re.compile(
    r"rdzv_\w+|master_(addr|port)|main_process_(ip|port)|nnodes|num_machines|(node|machine)_rank"
)
_AS_IT_IS = {"nnodes": "1", "num_machines": "1", "node_rank": "0", "machine_rank": "0"}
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
        given = {name: value for name, value, _ in _read_flags(self.flags)}
        return next((given[name] for name in names if name in given), None)

    def ranks(self, folder: Path, variables: Mapping[str, str]) -> int | None:
        """Count the ranks that it starts. None where that depends on the machine."""
        count = self.value(*_COUNTS)
        if count is None and (config := self._config(folder)):
            count = str(config.get("num_processes"))
        if count is None and self.package in ("torch", "trl") and not self.value(*_CONFIGS):
            count = "1"
        if count and count.isdecimal():
            return int(count)
        return len(self.gpu_ids(folder) or gpu_ids_in(variables.get(VISIBLE, ""))) or None

    def gpu_ids(self, folder: Path) -> tuple[str, ...]:
        """List the GPUs that its flags or its config choose."""
        named = self.value(*_CHOICES) or self._config(folder).get("gpu_ids")
        return gpu_ids_in(re.sub(r"^localhost:|[][ ]", "", str(named)))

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


def gpu_ids_in(text: str) -> tuple[str, ...]:
    """Read a list such as `6,7`, up to the first entry that is no GPU."""
    words = (word.strip() for word in text.split(","))
    return tuple(takewhile(re.compile(r"\d+|(GPU|MIG)-[\w/-]+").fullmatch, words))


def launch_line_in(words: Sequence[str]) -> LaunchLine | None:
    if not (found := launcher_in(words)):
        return None
    name, rest = found
    start = next((n for n in range(len(rest)) if _starts_script(rest, n)), len(rest))
    return LaunchLine(name, tuple(rest[:start]), tuple(rest[start:]))


def _starts_script(words: Sequence[str], position: int) -> bool:
    after_module_flag = position > 0 and words[position - 1] in ("-m", "--module")
    word = words[position]
    return not word.startswith("-") and (word.endswith(".py") or after_module_flag)


def _read_flags(words: Sequence[str]) -> list[tuple[str, str, list[str]]]:
    """List each flag's name, its value if it is one that we read, and its words as typed."""
    flags, rest = [], iter(words)
    for word in rest:
        flag, equals, value = word.partition("=")
        name = flag.lstrip("-").replace("-", "_") if flag.startswith("--") else ""
        if len(name) > 4 and _COUNTS[0].startswith(name):  # argparse takes `--nproc`
            name = _COUNTS[0]
        if not equals and (_PLACES.fullmatch(name) or name in (*_COUNTS, *_CONFIGS, *_CHOICES)):
            value = next(rest, "")
            flags.append((name, value, [word, value]))
        else:
            flags.append((name, value, [word]))
    return flags
