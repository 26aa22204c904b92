"""What a pasted upstream issue states. Pure."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from packaging.version import Version

from firstbad.commands.inputs.lists import pasted
from firstbad.environments.listing.versions import parse_version
from firstbad.model.basics.syntax import parsed

STACK = ("transformers", "accelerate", "trl", "peft", "datasets", "wandb", "deepspeed", "torch")

_TOOLS = ("python", "pip", "setuptools")
_FEW = 5
_VERSION = r"v?(\d+\.\d+(?:\.\d+)?(?:\.?(?:a|b|rc|dev|post)\d+)*)"
_LACKING = re.compile(r"^.{0,60}:\s*(not installed|not found|none|n/a)\b.*", re.MULTILINE)
_FROZEN = re.compile(rf"^\W*([A-Za-z][\w.-]*)(?:==| {{2,}}){_VERSION}\S*\s*$", re.M)
_IN_PROSE = re.compile(rf"(?:\b([A-Za-z][\w-]*)`?( ?== ?| version | )|(?<![\w./=-]))`?{_VERSION}\b")
_GOOD = re.compile(
    r"\b(works?|worked|working|fine|ok|passes|downgrad\w+|roll\w* back|revert\w*|last good)\b"
    r"|\b(not|no|never|n't) (\w+ ){0,3}(issue|error|problem|bug|happen|occur|crash|fail)",
    re.I,
)
_BAD = re.compile(
    r"\b(crash|fail|break|broke|error|regress|bug|hang|rais|first bad)\w*"
    r"|(not|n't|no longer|stopped) work",
    re.I,
)
_CLAUSE_END = re.compile(r"[.;!?] |,? (?:but|while|whereas|however|and then) |, (?=\D)")
_ERROR = re.compile(r"^([\w.]*(?:Error|Exception|Interrupt|Exit))(?:: (.*))?$")
_NO_CAUSE = re.compile(r"ChildFailedError|CalledProcessError|Connection (closed|reset) by peer")


@dataclass(frozen=True)
class Stated:
    title: str | None = None
    package: str | None = None
    good: str | None = None
    bad: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    """The reporter's environment."""
    packages: tuple[str, ...] = ()
    error: str | None = None
    launcher: str | None = None
    launcher_args: tuple[str, ...] = ()
    ranks: int | None = None
    script: str | None = None


def read_issue(text: str) -> Stated:
    versions = _environment(text)
    lines = [re.sub(r"^\s*\[rank\d+\]: ?", "", line).rstrip()[:5000] for line in text.split("\n")]
    known = {*STACK, *versions}
    verdicts = list(_verdicts(lines, known))
    mentions = Counter(re.findall(rf"\b({'|'.join(STACK)})\b", _LACKING.sub("", text.lower())))
    # A bug template starts with its own package. A list of all that is installed does not.
    listed = [one.name for one in pasted.labelled(text)] + [n for n in versions if n in STACK]
    listed += versions if len(versions) <= _FEW else ()
    named = [name for name, _, _ in verdicts if name] + [n for n in listed if n not in _TOOLS]
    package = next(iter(named or [name for name, _ in mentions.most_common(1)]), None)

    def said(wanted: bool) -> list[Version]:
        return [v for name, v, good in verdicts if name in (package, None) and good is wanted]

    bad = min(said(False), default=None) or parse_version(versions.get(package or "", ""))
    good = max((version for version in said(True) if not bad or version < bad), default=None)
    launcher, launcher_args, ranks = _launch(text)
    packages = [package, *(name for name in STACK if name in mentions or name in versions)]
    return Stated(
        title=_title(lines),
        package=package,
        good=str(good) if good else None,
        bad=str(bad) if bad else None,
        versions=versions,
        packages=tuple(dict.fromkeys(filter(None, packages))),
        error=_error(lines),
        launcher=launcher,
        launcher_args=launcher_args,
        ranks=ranks,
        script=_script(text),
    )


def _title(lines: list[str]) -> str | None:
    """Take the first line for the title, unless it is a heading of the bug template."""
    first = next((line.strip("# *") for line in lines if line.strip("# *")), "")
    template = r"(?i)\W*(system info|environment( info)?|describe the bug|reproduction)\W*"
    return None if re.fullmatch(template, first) else first or None


def _environment(text: str) -> dict[str, str]:
    frozen = (pasted.Stated(pasted.package_named(m[1]), m[2]) for m in _FROZEN.finditer(text))
    rows = (pasted.conda_row(line[:300]) for line in text.split("\n"))
    versions: dict[str, str] = {}
    for one in (*pasted.labelled(text), *frozen, *filter(None, rows)):
        if (
            one.is_python
            and parse_version(one.version)
            and one.name.isascii()
            and one.name[:1].isalpha()
        ):
            versions.setdefault(one.name.strip("-"), one.version.partition("+")[0])
    return versions


def _verdicts(lines: list[str], known: set[str]) -> Iterator[tuple[str | None, Version, bool]]:
    """Find each version of which a clause says whether it works, with its package if named."""
    prose = (one for one in lines if not (_ERROR.match(one) or one.lstrip().startswith("File ")))
    for line in prose:
        for clause in _CLAUSE_END.split(line):
            negated = re.search(r"(not|n't|no longer|stopped) work", clause, re.I)
            good = bool(_GOOD.search(clause)) and not negated
            for word, joint, number in (
                _IN_PROSE.findall(clause) if good or _BAD.search(clause) else ()
            ):
                is_package = word and (pasted.package_named(word) in known or "=" in joint)
                name = pasted.package_named(word) if is_package else None
                version = parse_version(number)
                # A bare 0.5 or 3.11 is more likely a loss or a Python than a release.
                plausible = name or number.count(".") >= 2
                if version and plausible and word.lower() not in ("python", "cuda", "ubuntu"):
                    yield name, version, good


def _error(lines: list[str]) -> str | None:
    """Find the end of the first traceback that is a cause, following its chain of exceptions."""
    errors = [(n, line.strip()) for n, line in enumerate(lines) if _ERROR.match(line.strip())]
    causes = [(n, line) for n, line in errors if not _NO_CAUSE.search(line)]
    for number, line in causes:
        following = " ".join(lines[number + 1 : number + 4])
        if not re.search(r"During handling of the above|was the direct cause", following):
            return line
    return None


def _launch(text: str) -> tuple[str | None, tuple[str, ...], int | None]:
    joined = re.sub(r"\\ *\n", " ", text)
    with_flags = r"\b(accelerate launch|torchrun|torch\.distributed\.(?:run|launch)) -.*"
    command = re.search(with_flags, joined)
    command = command or re.search(r"\b(accelerate launch|torchrun) \S+\.py.*", joined)
    launcher = command and ("accelerate" if "accelerate" in command[1] else "torchrun")
    before_script = command[0].partition(".py")[0] if command else ""
    fsdp = re.findall(r"(--use_fsdp\b)|(--fsdp_\w+)[= ]+['\"]?([\w.,]+)", before_script)
    count = re.search(r"(?:nproc[_-]per[_-]node|num[_-]processes)[=: ]+(\d{1,3})\b", text)
    seen = [int(rank) + 1 for rank in re.findall(r"\[rank(\d{1,3})\]", text)]
    ranks = int(count[1]) if count else max(seen, default=None)
    return launcher, tuple(word for flag in fsdp for word in flag if word), ranks


def _script(text: str) -> str | None:
    """Find the longest stretch that is valid Python and imports something, fenced or not."""
    stretches = re.findall(r"^ *```[\w ]*\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL)
    stretches = list(filter(_is_script, stretches))
    if not stretches and (start := re.search(r"^(import \w|from \S+ import )", text, re.MULTILINE)):
        lines = text[start.start() :].split("\n")[:400]
        heads = ("\n".join(lines[:stop]) for stop in range(len(lines), 0, -1))
        stretches = [head for head in [next(filter(_is_script, heads), None)] if head]
    return max(stretches, key=len).strip() if stretches else None


def _is_script(text: str) -> bool:
    tree = parsed(text)
    # A heading after the code, such as `Traceback` or `Output: text`, is valid Python too.
    last = tree.body[-1] if tree.body else None
    heading = isinstance(last, ast.AnnAssign) or (
        isinstance(last, ast.Expr) and isinstance(last.value, ast.Name)
    )
    imports = any(isinstance(node, ast.Import | ast.ImportFrom) for node in ast.walk(tree))
    return imports and not heading
