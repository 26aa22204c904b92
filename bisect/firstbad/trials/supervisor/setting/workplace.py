"""Where a probe runs: its scratch folder, its sandbox, and the Hub's mirror in that."""

import contextlib
import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from firstbad.environments.temporary import temporary_folder
from firstbad.model.basics.paths import is_below, lineage
from firstbad.model.repro import File
from firstbad.model.sandbox import Rights, Sandbox
from firstbad.model.secrets.logins import saved_logins
from firstbad.model.secrets.markers import filled
from firstbad.trials import opened
from firstbad.trials.supervisor.job import INSIDE, Job, Surroundings
from firstbad.trials.supervisor.runners.stand_in import write_stand_ins
from firstbad.trials.supervisor.sandbox.box import Box, best_box
from firstbad.trials.supervisor.sandbox.plan import Plan
from firstbad.trials.supervisor.setting import inherited, smi
from firstbad.trials.supervisor.setting.hub_server import HubServer

SHARED_LINK = "warm/environment"
"""In the scratch folder."""

wanted: set[str] = set()
"""Where earlier probes of this supervisor could not write until the sandbox was laid out for it."""


class Unconfined(Exception):
    """The machine allows no sandbox, and the program needs one."""


@dataclass(frozen=True)
class Workplace:
    scratch: Path
    box: Box
    hub: HubServer

    def fill(self, job: Job, has_a_home: bool = False) -> None:
        """Make a home, a place for temporary files, and a copy of the repro in `work`."""
        repro, scratch = job.repro, self.scratch
        for folder in ("home", "tmp", "work"):
            (scratch / folder).mkdir(exist_ok=True)
        if not has_a_home:
            inherited.copy_nccl_file(os.environ, scratch / "home")
            self._show_the_users_home(job.trial.rights)
            if job.trial.is_logged_in and "HF_ENDPOINT" not in dict(repro.env):
                self.hub.log_in()
        if job.trial.only:
            (scratch / "tests.json").write_text(json.dumps(job.trial.only))
        if repro.command:
            write_stand_ins(scratch / "bin")
        if job.trial.virtual_gpus:
            smi.write(job, scratch)
        real = _within(repro.folder, job.trial.rights.writable)
        script = [] if repro.command else [File(repro.filename, repro.script.encode())]
        variables = {**job.trial.passed, **dict(repro.env)}
        for file in (*repro.files, *script):
            if not (os.path.isabs(file.name) or is_below(file.name, real)):
                replace(file, content=filled(file.content, variables)).write_into(scratch / "work")
        for name in (name for name in repro.empty_folders if not is_below(name, real)):
            (scratch / "work" / name).mkdir(parents=True, exist_ok=True)
        _link(real, repro.folder, scratch / "work")
        self.hub.serves_miniatures = bool(repro.miniature)
        if repro.miniature:
            (scratch / "begun").touch()  # what is newer than this is the program's own

    def _show_the_users_home(self, rights: Rights) -> None:
        """Link all but its hidden entries, which hold settings and caches of other releases."""
        home = os.path.expanduser("~")
        with contextlib.suppress(OSError):
            names = os.listdir(home) if self.box.kind is not Sandbox.NONE else []
            shown = [name for name in names if not name.startswith(".")]
            shown += _within(home, rights.writable)
            _link(_outermost(shown), home, self.scratch / "home")


@contextlib.contextmanager
def workplace_for(job: Job, watches: bool = True, is_shared: bool = False) -> Iterator[Workplace]:
    """Open one. If it `is_shared`, later jobs have other environments of firstbad's."""
    repro, interpreter = job.repro, job.interpreter
    python = Path(os.path.realpath(interpreter.python))
    library = python.parents[1] / "lib"
    if opened.is_of_the_system(f"{library}/"):
        library /= f"python3.{job.trial.lock.python.minor}"
    known = [library, INSIDE, interpreter.site]
    if interpreter.bytecode:
        known += [interpreter.root.parent if is_shared else interpreter.root, interpreter.bytecode]
    named = [repro.folder, *(file.name for file in repro.files if os.path.isdir(file.source or ""))]
    with temporary_folder() as scratch:
        known += [scratch / SHARED_LINK] if is_shared else []
        plan = Plan(
            str(scratch),
            writable=(str(interpreter.bytecode),) if interpreter.bytecode else (),
            wanted=frozenset(map(os.path.realpath, filter(os.path.isabs, named))),
            known=tuple({*map(str, known), *map(os.path.realpath, known)}),
            watches=watches,
            original=os.path.realpath(repro.folder) if repro.folder and not repro.shipped else "",
        )
        with opened_workplace(plan, job.trial.rights, job.around, repro.shipped) as place:
            yield place


@contextlib.contextmanager
def opened_workplace(
    plan: Plan, rights: Rights, around: Surroundings, is_shipped: bool
) -> Iterator[Workplace]:
    """Add to a plan what every probe has, and open it. Raises Unconfined."""
    writable = (*plan.writable, *rights.writable)
    for path in (path for path in writable if not os.path.exists(path)):
        os.makedirs(path, exist_ok=True)
    usual = map(os.path.realpath, (os.path.expanduser("~"), "/tmp", "/var/tmp", sys.prefix))
    plan = replace(
        plan,
        writable=tuple(map(os.path.realpath, writable)),
        hidden=tuple({*saved_logins(os.environ), *filter(os.path.exists, around.logins)}),
        network=rights.network,
        wanted=frozenset({*plan.wanted, *usual, *wanted}),
        known=(*plan.known, *filter(None, [around.downloads])),
    )
    with best_box(plan, confined=not rights.no_sandbox) as box:
        if box.kind is Sandbox.NONE and not (rights.no_sandbox or is_shipped):
            raise Unconfined
        scratch = Path(plan.scratch)
        cache = scratch / "home" / ".cache" / "huggingface" / "hub"
        with contextlib.closing(HubServer(box, cache, Path(around.hub_cache))) as hub:
            yield Workplace(scratch, box, hub)


def _within(folder: str, paths: Sequence[str]) -> list[str]:
    """Name the outermost of the paths that lie in a folder or behind its links, from there."""
    if not (paths and os.path.isdir(folder)):
        return []
    links = {one.name: os.path.realpath(one) for one in Path(folder).iterdir() if one.is_symlink()}
    names = [name for name, target in links.items() if is_below(target, paths)]
    for name, target in (("", os.path.realpath(folder)), *links.items()):
        below = (path for path in paths if path.startswith(f"{target}/"))
        names += [os.path.join(name, path.removeprefix(f"{target}/")) for path in below]
    return _outermost(names)


def _outermost(names: Iterable[str]) -> list[str]:
    known = {*names}
    return [name for name in sorted(known) if known.isdisjoint([*lineage(name)][1:])]


def _link(names: Iterable[str], theirs: str, ours: Path) -> None:
    for name in names:
        (ours / name).parent.mkdir(parents=True, exist_ok=True)
        (ours / name).symlink_to(Path(theirs, name))
