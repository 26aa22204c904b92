"""What a release promises, written down: its interface, and a store with every kind of answer.

To pin a new release, run `python -m support.release FOLDER` in `tests/`, with that release
installed. This file uses only the public interface, so that any release can run it.
"""

import contextlib
import dataclasses
import enum
import inspect
import io
import json
import os
import re
import sqlite3
import sys
import tempfile
import typing
from collections import defaultdict
from pathlib import Path

import firstbad
from firstbad.cli import commands, invoke
from support.index import Index
from support.lab import Lab
from support.repository import Repository

REPORTED = ("bug", "swept", "sharded", "committed")

_LIB = """
def work(on=True):
    if on and {broken}:
        raise ValueError('the bug')
"""
_CONTROLLED = "import lib, sys\nlib.work('--off' not in sys.argv)"
_EMULATED = "import lib\nfrom _firstbad import records\nrecords.write('emulated')\nlib.work()"


def prepare(lab):
    """Fill the index, and write the scripts that `command_lines` names."""
    for patch, broken in enumerate([False, False, True, True, False]):
        code = _LIB.format(broken=broken)
        lab.index.add("lib", f"1.0.{patch}", code, day=10 * patch, requires=["dep"])
        lab.index.add("dep", str(patch), day=10 * patch)
    lab.index.add("lib", "1.0.5", day=50, requires=["not-on-the-index"])
    ends = {"good": "1.0.0", "bad": "1.0.3"}
    lab.script(_CONTROLLED, control=["--off"], title="It broke", **ends)
    lab.script(name="swept", expect="the bug")
    lab.script(_EMULATED, name="sharded", ranks=2, env={"A": "1"}, **ends)
    lab.script(name="committed")
    repository = Repository(lab.folder / "upstream")
    repository.commit("Start", _LIB.format(broken=False))
    repository.commit("Speed it up (#7)", _LIB.format(broken=True))


command_lines = {
    "bisect": ["bisect", "bug.py", "--fix", "--suspects"],
    "emulated": ["bisect", "sharded.py"],
    "sweep": ["sweep", "swept.py", "--versions", "all"],
    "qualify": ["qualify", "lib==1.0.2", "swept.py"],
    "run": ["run", "swept.py", "--version", "1.0.2"],
    "culprit": ["culprit", "bug.py", "--good", "2024-01-12", "--bad", "2024-01-22"],
    "commits": ["bisect", "committed.py", "--repo", "upstream"],
}


def interface(lab):
    """Each promise as one line of text. A later release must keep every line."""
    prepare(lab)
    lines = {*_flags(), *_names(), *_json_keys(lab), *_attributes(lab)}
    return sorted(lines | {f"column {name}" for name in lab.results().columns})


def _flags():
    for name, command in commands.firstbad.commands.items():
        for one in command.params:
            takes = "nothing" if getattr(one, "is_flag", False) else one.type.name
            many = one.multiple or one.nargs < 0
            for spelling in one.opts:
                yield f"flag {name} {spelling} takes {takes}"
                if many:
                    yield f"flag {name} {spelling} takes {takes}, many"
                if not one.required:
                    yield f"flag {name} {spelling} is optional"
                for choice in getattr(one.type, "choices", ()):
                    yield f"flag {name} {spelling} admits {choice}"


def _names():
    for name in firstbad.__all__:
        thing = getattr(firstbad, name)
        yield f"name {name}"
        if inspect.isfunction(thing):
            yield from _parameters(name, thing)
        elif issubclass(thing, enum.Enum):
            yield from (f"member {name}.{one.name} = {one.value}" for one in thing)
        elif issubclass(thing, Exception):
            yield from (f"error {name} is {base.__name__}" for base in thing.__mro__)
        elif dataclasses.is_dataclass(thing):
            yield from _parameters(name, thing)
        else:
            for method, function in inspect.getmembers(thing, inspect.isfunction):
                yield from _parameters(f"{name}.{method}", function)


def _parameters(name, function):
    for position, one in enumerate(inspect.signature(function).parameters.values()):
        if one.kind is one.VAR_KEYWORD:
            (options,) = typing.get_args(typing.get_type_hints(function)[one.name])
            yield from (f"parameter {name}({key}=)" for key in options.__optional_keys__)
            continue
        if one.kind is not one.VAR_POSITIONAL:
            yield f"parameter {name}({one.name}=)"
        if one.kind is not one.KEYWORD_ONLY:
            yield f"parameter {name}({one.name}) is number {position}"
        if one.default is not one.empty:
            yield f"parameter {name}({one.name}) defaults to {one.default!r}"


def _json_keys(lab):
    folders = [flag for flag in lab.flags if not flag.startswith("--index")]
    lines = {name: [*words, *lab.flags] for name, words in command_lines.items()}
    for words in (["report", "bug.py"], ["results"], ["results", "--matrix"], ["list"]):
        lines[" ".join(words)] = [*words, f"--home={lab.home}"]
    lines |= {"new": ["new", "made"], "error": ["run", "gone.py"]}
    lines["gc"] = ["gc", "--older-than", "99", *folders]
    for name, words in lines.items():
        with contextlib.redirect_stdout(io.StringIO()) as out:
            code = invoke([*words, "--json"])
        yield f"exit {name}: {code}"
        yield from (f"json {name}: {path}" for path in _paths(json.loads(out.getvalue())))


def _paths(value, path=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _paths(inner, f"{path}.{key}")
    elif isinstance(value, list) and value:
        for inner in value:
            yield from _paths(inner, f"{path}[]")
    else:
        yield f"{path} is {type(value).__name__}"


def _attributes(lab):
    """Of everything that the functions return, by the path that leads to it."""
    ends = {"good": "2024-01-12", "bad": "2024-01-22"}
    returned = {
        "bisect": lab.bisect("bug.py", fix=True, suspects=True),
        "commits": lab.bisect("committed.py", repo="upstream").commits,
        "sweep": lab.sweep("swept.py"),
        "qualify": firstbad.qualify("lib==1.0.2", "swept.py", **lab.options),
        "culprit": firstbad.culprit("bug.py", **ends, **lab.options),
        "list_repros": firstbad.list_repros(),
        "gc": firstbad.gc(cache=lab.cache, older_than=99),
        "new": firstbad.new("another"),
    }
    # A type is known by the paths that lead to it, so that it may be renamed.
    found = defaultdict(set)

    def visit(thing, path):
        if isinstance(thing, dict | list | tuple):
            for inner in thing.values() if isinstance(thing, dict) else thing:
                visit(inner, f"{path}[]")
        elif type(thing).__module__.startswith("firstbad"):
            if isinstance(thing, enum.Enum):
                found[path] |= {f"may be {member.value}" for member in type(thing)}
                return
            for name in (name for name in dir(thing) if not name.startswith("_")):
                found[path].add(f"has {name}")
                visit(getattr(thing, name), f"{path}.{name}")

    for name, result in returned.items():
        visit(result, f"{name}()")
    return [f"attribute {path} {fact}" for path, facts in found.items() for fact in facts]


def _write(folder, lab):
    (folder / "interface.txt").write_text("\n".join(interface(lab)) + "\n")
    with contextlib.closing(sqlite3.connect(lab.home / "results" / "firstbad.db")) as db:
        pragmas = [
            f"PRAGMA {name} = {db.execute(f'PRAGMA {name}').fetchone()[0]};"
            for name in ("application_id", "user_version")
        ]
        dump = "\n".join([*pragmas, *db.iterdump(), ""])
    dump = dump.replace(os.path.realpath(sys.executable), "/usr/bin/python3")
    dump = re.sub(r'"tools": \[.*?\]', '"tools": []', dump.replace(str(lab.folder), "/project"))
    (folder / "store.sql").write_text(dump)
    with contextlib.closing(sqlite3.connect(lab.home / "results" / "firstbad.db")) as db:
        db.execute("UPDATE answers SET json = replace(json, ?, '/project')", [str(lab.folder)])
        db.commit()
    for name in REPORTED:
        (folder / f"{name}.md").write_text(firstbad.report(f"{name}.py", home=lab.home))


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(Index()) as index:
        os.chdir(scratch)
        _write(target, Lab(Path(scratch), Path(scratch, "cache"), index))
