"""Write the tasks of pixi, PDM, Hatch and Pipenv as the shell text that they stand for."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .line import Run

_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""")
_ARGS = re.compile(r"\{args(?::([^}]*))?\}")
_TAKES_NO_WORDS = re.compile(r"(\b(done|fi|esac)|[;&)]|\s\}|\s#.*)$|<<")


class BadTask(Exception):
    pass


def task_text(run: Run, here: Path, more: str = "") -> str:
    """Empty if the project adds nothing to the command. `more` follows the task's arguments."""
    writer = {"pixi": _pixi, "pdm": _pdm, "hatch": _hatch, "pipenv": _pipenv}.get(run.name)
    if not (writer and run.rest):
        return ""
    try:
        text = " && ".join(writer(run, here, more))
    except (AttributeError, LookupError, TypeError, ValueError, OSError) as error:
        raise BadTask(f"the project's tasks are not in {run.name}'s format: {error}") from None
    except RecursionError:
        raise BadTask(f"the task {run.rest[0]} runs itself") from None
    return "" if text == shlex.join(run.command) + more else text


def with_env_files(text: str, files: Sequence[str]) -> str:
    """Leave them to `uv run` or its stand-in, so that their values are in no line."""
    if not files:
        return text
    if not _is_simple(text) or re.match(r"\w+=", text):
        text = f'bash -o pipefail -c {shlex.quote(text)} bash "$@"'
    return f"uv run --no-project {shlex.join(f'--env-file={name}' for name in files)} {text}"


@dataclass(frozen=True)
class _Setting:
    """What a step runs with."""

    folder: str = "."
    env: Sequence[tuple[str, object]] = ()
    """Each may refer to those before it."""
    env_files: Sequence[str] = ()

    def around(self, text: str) -> str:
        settings = [f"{name}={_expanding(str(value))}" for name, value in self.env]
        is_simple = _is_simple(" ".join([*settings, text]))
        text = "".join(f"{one} " if is_simple else f"export {one}; " for one in settings) + text
        text = with_env_files(text, self.env_files)
        if self.folder != ".":
            text, is_simple = f"cd {shlex.quote(self.folder)} || exit; {text}", False
        return text if is_simple else f"({text}\n)" if re.search(r"#|<<", text) else f"({text})"


def _pixi(run: Run, here: Path, more: str) -> Iterator[str]:
    root, manifest = _manifest(here / run.value("--manifest-path"), "pixi.toml", "pixi")
    tables = _pixi_tables(manifest, run.value("--environment"), run.rest[0])
    tasks = {name: task for one in tables for name, task in one.get("tasks", {}).items()}
    activations = [one.get("activation", {}) for one in tables]
    env = {name: value for one in activations for name, value in one.get("env", {}).items()}
    scripts = [root / name for one in activations for name in one.get("scripts", ())]
    done = set()

    def step(text: str, folder: Path, own: Mapping[str, str]) -> str:
        first = [f". ./{shlex.quote(_from(folder, path))}" for path in scripts]
        text = "; ".join([*first, *["set -e"] * ("\n" in text), text])
        places = {"PIXI_PROJECT_ROOT": root, "PIXI_WORKSPACE_ROOT": root, "INIT_CWD": here}
        said = " ".join([text, *env.values(), *own.values()])
        named = {n: f"$PWD/{_from(folder, path)}" for n, path in places.items() if n in said}
        variables = [*named.items(), *env.items(), *own.items()]
        return _Setting(_from(here, folder), variables).around(text)

    def steps(name: str, words: Sequence[Any], more: str) -> Iterator[str]:
        task = tasks[name]
        if not isinstance(task, dict):
            task = {"cmd" if isinstance(task, str) else "depends-on": task}
        values, words = _pixi_arguments(name, task.get("args", ()), words)
        needs = task.get("depends-on") or task.get("depends_on") or []
        for need in () if run.has("--skip-deps") else [needs] if isinstance(needs, str) else needs:
            need = {"task": need} if isinstance(need, str) else need
            given = [_rendered(one, values) for one in need.get("args", ())]
            if (key := (need["task"], repr(given))) not in done:
                yield from steps(need["task"], given, "")
                done.add(key)
        if command := task.get("cmd"):
            if not isinstance(command, str):
                command = " ".join(_expanding(w) if re.search(r"\s", w) else w for w in command)
            text = _followed(_rendered(command, values), words, more)
            yield step(text, root / task.get("cwd", ""), task.get("env", {}))

    if run.rest[0] in tasks and not run.has("-x", "--executable"):
        yield from steps(run.rest[0], run.rest[1:], more)
    else:  # a single word is a whole line
        line = shlex.join(run.command) if run.command[1:] else run.rest[0]
        yield step(_followed(line, (), more), here, {})


def _pixi_tables(manifest: Any, environment: str, task: str) -> list[Any]:
    """List the tables that make up an environment. Of two, the later stands."""

    def of(name: str) -> list[Any]:
        about = manifest.get("environments", {}).get(name, [])
        about = about if isinstance(about, dict) else {"features": about}
        features = [manifest.get("feature", {}).get(one, {}) for one in about.get("features", ())]
        features += [] if about.get("no-default-feature") else [manifest]
        system = "osx" if sys.platform == "darwin" else "linux"
        targets = ("unix", system, f"{system}-{platform.machine().replace('x86_64', '64')}")
        return [
            table
            for one in reversed(features)
            for table in (one, *(one.get("target", {}).get(target, {}) for target in targets))
        ]

    for name in [environment] if environment else ["default", *manifest.get("environments", ())]:
        for found in (one["tasks"][task] for one in of(name) if task in one.get("tasks", ())):
            own = found.get("default-environment") if isinstance(found, dict) else None
            return of(environment or own or name)
    return of(environment or "default")


def _pixi_arguments(
    task: str, declared: Sequence[Any], words: Sequence[Any]
) -> tuple[dict[str, str], Sequence[str]]:
    """Return the values of a task's named arguments, and the words that are passed through."""
    if not declared:
        return {}, words[1:] if [*words[:1]] == ["--"] else words
    stop = words.index("--") if "--" in words else len(words)
    wanted = [{"arg": one} if isinstance(one, str) else one for one in declared]
    if stop > len(wanted):
        raise BadTask(f"the task {task} takes {len(wanted)} arguments, and others after `--`")
    values: dict[str, Any] = {one["arg"]: one.get("default") for one in wanted}
    for at, word in enumerate(words[:stop]):
        values.update(word if isinstance(word, dict) else {wanted[at]["arg"]: word})
    for name in (name for name in values if values[name] is None):
        raise BadTask(f"the task {task} needs its argument {name}")
    return values, words[stop + 1 :]


def _rendered(template: Any, values: Mapping[str, str]) -> Any:
    if isinstance(template, dict):
        return {name: _rendered(one, values) for name, one in template.items()}
    text = re.sub(r"\{\{\s*(\w+)\s*\}\}", lambda found: values.get(found[1], found[0]), template)
    if found := re.search(r"\{[{%].*?[%}]\}", text):
        raise BadTask(f"only pixi can fill in {found[0]}. Give the task's own line")
    return text


def _pdm(run: Run, here: Path, more: str) -> Iterator[str]:
    root, table = _manifest(here / run.value("--project"), "", "pdm")
    scripts = table.get("scripts", {})
    skipped = [name for names in run.values("--skip") for name in names.split(",")]
    typed: dict[str, Any] = {"env": dict(one.split("=", 1) for one in run.values("--env"))}
    typed.update((k, run.value(f"--{k.replace('_', '-')}")) for k in ("env_file", "working_dir"))

    def step(text: str, layers: Sequence[Any], start: Path) -> str:
        layers = [scripts.get("_", {}), *layers, typed]
        options = {key: value for one in layers for key, value in one.items() if value}
        folder = root / options["working_dir"] if "working_dir" in options else start
        name = options.get("env_file", "")
        file = root / (name["override"] if isinstance(name, dict) else name)
        env = [pair for one in layers for pair in one.get("env", {}).items()]
        files = [_from(folder, file)] if file.is_file() else []
        return _Setting(_from(here, folder), env, files).around(text)

    def steps(name: str, words: Sequence[str], more: str, outer: Sequence[Any]) -> Iterator[str]:
        if name not in scripts:
            yield step(_pdm_words([name, *words]) + more, outer, root if outer else here)
            return
        for one, stage in ((f"pre_{name}", ":pre"), (name, name), (f"post_{name}", ":post")):
            is_own = one == name
            if one in scripts and not {one, stage, name if is_own else ":all"} & {*skipped}:
                yield from task(scripts[one], words if is_own else (), more * is_own, outer)

    def task(script: Any, words: Sequence[str], more: str, outer: Sequence[Any]) -> Iterator[str]:
        script = script if isinstance(script, dict) else {"cmd": script}
        layers = [script, *outer]
        if "composite" in script:
            is_placed, lines = any(map(_ARGS.search, script["composite"])), []
            for line in script["composite"]:
                is_given = not is_placed or bool(_ARGS.search(line))
                name, *own = shlex.split(_placed(line, words if is_given else (), ""))
                lines.append(" && ".join(steps(name, own, more * is_given, layers)) or "true")
            if script.get("keep_going"):
                each = "".join(f"{{ {line}; }} || failed=$?; " for line in lines)
                lines = [f"(failed=0; {each}exit $failed)"]
            yield from lines
        elif "shell" in script:
            yield step(_placed(script["shell"].replace("{pdm}", "pdm"), words, more), layers, root)
        elif "call" in script:
            module, _, call = script["call"].partition(":")
            code = f"import sys, {module}; sys.exit({module}.{call}{'' if '(' in call else '()'})"
            yield step(shlex.join(["python", "-c", code, *words]) + more, layers, root)
        else:
            line = script["cmd"]
            if not isinstance(line, str):
                line = " ".join(one if _ARGS.fullmatch(one) else shlex.quote(one) for one in line)
            yield step(_pdm_words(shlex.split(_placed(line, words, ""))) + more, layers, root)

    yield from steps(run.rest[0], run.rest[1:], more, ())


def _pdm_words(words: Sequence[str]) -> str:
    """Quote a command that no shell reads, but in which PDM fills in `${NAME}`."""
    words = ["python", *words] if words[0].endswith(".py") else words
    quoted = (_expanding(one) if "${" in one else shlex.quote(one) for one in words)
    return " ".join(quoted).replace("'{pdm}'", "pdm")


def _hatch(run: Run, here: Path, more: str) -> Iterator[str]:
    root, table = _manifest(here, "hatch.toml", "hatch")
    named, _, first = run.rest[0].rpartition(":")

    def inherited(name: str, key: str) -> dict[str, Any]:
        own = table.get("envs", {}).get(name, {})
        template = name if own.get("detached") else own.get("template", "default")
        return {**(inherited(template, key) if template != name else {}), **own.get(key, {})}

    environment = named or run.value("--env") or "default"
    scripts = inherited(environment, "scripts")
    setting = _Setting(_from(here, root), [*inherited(environment, "env-vars").items()])

    def steps(name: str, words: Sequence[str], more: str, within: Sequence[str]) -> Iterator[str]:
        lines = scripts[name]
        for line in [lines] if isinstance(lines, str) else lines:
            is_optional = line.startswith("- ")
            text = _placed(line[2 * is_optional :], words, more)
            if found := re.search(r"(?<!\$)\{(env|root|home|matrix|verbosity)\b[^}]*\}", text):
                raise BadTask(f"only hatch can fill in {found[0]}. Give the script's own line")
            program, _, rest = text.partition(" ")
            if program in scripts and program not in within:
                text = " && ".join(steps(program, (), f" {rest}".rstrip(), [*within, program]))
            else:
                text = setting.around(text)
            yield f"({text} || true)" if is_optional else text

    if first in scripts:
        yield from steps(first, run.rest[1:], more, [first])
    else:
        yield setting.around(shlex.join(replace(run, rest=(first, *run.rest[1:])).command) + more)


def _pipenv(run: Run, here: Path, more: str) -> Iterator[str]:
    root, table = _manifest(here, "Pipfile", "")
    script = table.get("scripts", {}).get(run.rest[0])
    words = [*shlex.split(script), *run.rest[1:]] if script else run.command
    files = [_from(here, root / ".env")] if table and (root / ".env").is_file() else []
    yield with_env_files(shlex.join(words) + more, files)


def _manifest(start: Path, own_file: str, tool: str) -> tuple[Path, Any]:
    """Find the project's folder, and the tool's own file or else its table in pyproject.toml."""
    start = Path(os.path.normpath(start))
    with contextlib.suppress(ImportError):  # a bundle may run on a Python before 3.11
        import tomllib

        for folder in (start, *start.parents):
            if os.path.isfile(folder / own_file) and own_file:
                return folder, tomllib.loads((folder / own_file).read_text("utf-8-sig"))
            if tool and os.path.isfile(path := folder / "pyproject.toml"):
                tools = tomllib.loads(path.read_text("utf-8-sig")).get("tool", {})
                if tool in tools or tool != "pixi":
                    return folder, tools.get(tool, {})
    return start, {}


def _placed(text: str, words: Sequence[str], more: str) -> str:
    """Put arguments in the place of `{args}` or `{args:default}`, or else at the end."""
    if not _ARGS.search(text):
        return _followed(text, words, more)
    return _ARGS.sub(lambda found: (shlex.join(words) or found[1] or "") + more, text).strip()


def _followed(text: str, words: Sequence[str], more: str) -> str:
    text = text.strip()
    return " ".join([text, *map(shlex.quote, words)]) + more * (not _TAKES_NO_WORDS.search(text))


def _is_simple(text: str) -> bool:
    bare = text.replace('"$@"', "")
    return "$" not in bare and not re.search(r"[;&|()#`\n]|<<", _QUOTED.sub("", bare))


def _expanding(text: str) -> str:
    """Quote a word so that the shell still fills in its variables."""
    return '"' + re.sub(r'(["\\`])', r"\\\1", text) + '"' if "$" in text else shlex.quote(text)


def _from(folder: Path, path: Path) -> str:
    return os.path.relpath(path, folder)
