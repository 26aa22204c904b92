"""Tell which of a repro's files its runs needed."""

import os
import re
from collections.abc import Iterable

from firstbad.model.evidence import Evidence
from firstbad.model.repro import Repro

_CODE = (".py", ".sh", ".yaml", ".yml", ".toml", ".cfg", ".ini", "Makefile")


def needed_files(repro: Repro, runs: Iterable[Evidence | None]) -> list[str]:
    """List those that Python opened, and those that the line or such a file names.

    A name is the only sign of what a shell or native code reads.
    """
    files = {file.name: file for file in repro.files if not os.path.isabs(file.name)}
    needed = {name for run in runs if run for name in run.used} & files.keys()
    opened = {os.path.dirname(name) for name in needed}
    line = [*repro.launcher_args, *repro.command, *(w for one in repro.launches() for w in one)]
    line += [value for _, value in repro.env] + ["Makefile"] * ("make" in repro.command[:1])
    words = {*re.findall(r"[\w./-]+", " ".join(line)), *line}
    texts, read = [repro.code], set[str]()
    while True:
        for name in sorted(needed - read):
            read.add(name)
            if name.endswith(_CODE) and not files[name].source:
                text = files[name].content.decode(errors="replace")
                texts.append(text)
                words.update(() if name.endswith(".py") else re.findall(r"[\w./-]+", text))
        words.update(
            word for text in texts for word in re.findall(r"""["']([\w ./-]+)["']""", text)
        )
        named, texts = {os.path.normpath(word) for word in words if word}, []
        # A folder of which Python opened nothing may be read whole by another program.
        folders = tuple(f"{name}/" for name in named - opened if name not in (".", "/"))
        more = {name for name in files if name in named or name.startswith(folders)}
        if more <= needed:
            return sorted(needed)
        needed |= more
