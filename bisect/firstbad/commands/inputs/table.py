"""The commands, and the options that each takes.

One that is a command's own is a row here, and a parameter of its function.
"""

from dataclasses import replace
from typing import Any

from firstbad.commands.inputs.shared import NO_CONFIG, SHARED, Command, row_for
from firstbad.model.options import kinds
from firstbad.model.options.row import Group, Kind, Option, Scope


def _like(name: str, help: str = "", **changed: Any) -> Option:
    return replace(SHARED[name], help=help or SHARED[name].help, **changed)


def _end(name: str, help: str, kind: Kind[object] = kinds.end, **changed: Any) -> Option:
    return _like(name, help, kind=kind, group=Group.COMMON, **changed)


def _document(name: str, help: str) -> Option:
    return row_for(name, kinds.document, help, group=Group.OUTPUT, project=Scope.ALWAYS)


def _searching(name: str, kind: Kind[object], help: str, metavar: str = "") -> Option:
    return row_for(name, kind, help, metavar, group=Group.SEARCH, project=Scope.ALWAYS)


def _choice(*words: str) -> Kind[str]:
    return replace(kinds.one_of(*words), typed=words)


# The other commands also compare the ends where nothing fails, or go on from a stored answer.
_TOLERANCE = _like("tolerance", needs="compare")
_REPORT_FILE = row_for(
    "issue", kinds.listing, "A bug report's text, in the place of REPRO or beside it.", flag="from"
)
_PATCH = row_for(
    "patch",
    kinds.document,
    "Write the diff that cures the first bad release, for `patch -p1` in site-packages.",
    group=Group.OUTPUT,
)
_PATCH_BUDGET = row_for(
    "budget",
    kinds.duration,
    "For the search for the patch, such as 90s or 1h. [default: 10m or 60 tries]",
    group=Group.SEARCH,
)
_OF_A_BUNDLE = ("index_url", "network", "writable", "no_sandbox")
_OF_A_BUILD = ("version", "python", "as_of", "pre", "hold", "torch_backend")

_FIND, _CHECK, _REPORT, _KEEP = (
    "Find what broke",
    "Check releases",
    "Report it",
    "Look things up, and tidy",
)

_COMMANDS = [
    Command(
        "why",
        _FIND,
        "[REPRO]",
        "Start here: find what broke it, and what cures it.",
        "Give what you know: a report, a package, ends, an environment, or --as-of for the day.",
        (
            _REPORT_FILE,
            _end("good", "Where it worked: a release, a freeze, a lock, a folder or a date."),
            _end("bad", "Likewise, where it broke. [default: the packages of --as-of]"),
            row_for(
                "in_env",
                kinds.environment,
                "Or the environment in which it broke.",
                project=Scope.PROGRAM,
                excludes=("bad",),
            ),
            _PATCH,
            _PATCH_BUDGET,
        ),
    ),
    Command(
        "bisect",
        _FIND,
        "[REPRO]",
        "Find the first bad release.",
        "Exits 0 if it is found, 3 without a definite answer.",
        (
            _end("good", "A release without the bug. [default: stride back to one]", kinds.version),
            _end("bad", "A release with the bug. [default: the newest that fails]", kinds.version),
            row_for(
                "fix",
                kinds.switch,
                "Also find the first later release that passes.",
                project=Scope.ALWAYS,
            ),
            row_for(
                "fix_only", kinds.switch, "Find only the fix, from --bad on.", group=Group.SEARCH
            ),
            row_for(
                "flaky",
                kinds.switch,
                "The bug shows only in some runs: search by probability.",
                group=Group.SEARCH,
                project=Scope.COMMAND,
            ),
            _searching(
                "suspects",
                kinds.switch,
                "Also rank the changed functions that the failing run executed.",
            ),
            _PATCH,
            replace(_PATCH_BUDGET, needs="patch"),
            row_for(
                "repo",
                kinds.path,
                "Search commits; --good and --bad are refs, or releases with a tag.",
                "URL|PATH",
                group=Group.SEARCH,
            ),
            _searching(
                "confidence", kinds.amount, "For a flaky or a timed search. [default: 0.95]", "P"
            ),
            _searching(
                "max_runs",
                kinds.whole(1),
                "The budget of a flaky search, or of one comparison. [default: 120]",
            ),
        ),
    ),
    Command(
        "culprit",
        _FIND,
        "[REPRO]",
        "Find which dependency broke it.",
        "Each end is an environment or a date.",
        (
            _end(
                "good",
                "A freeze, requirements, lock, environment folder or date.",
                metavar="ENV",
                required=True,
            ),
            _end("bad", "Likewise, where it fails.", metavar="ENV", required=True),
            _TOLERANCE,
        ),
    ),
    Command(
        "diff",
        _FIND,
        "[REPRO]",
        "Show all that differs between two releases, and where a training run parts.",
        "",
        (
            _end("good", "A release, or an environment as `culprit` takes it."),
            _end("bad", "Likewise, the other side."),
            _like("compare", kind=kinds.measures),
            _document("html", "Also write one HTML page, with plots."),
        ),
    ),
    Command(
        "run",
        _CHECK,
        "[REPRO]",
        "Run a repro once.",
        "Exits 0 if it passes, 1 if it shows the bug, 3 if it is untestable.",
        (
            row_for("version", kinds.version, "The release to run it on, or `latest`."),
            row_for(
                "in_env",
                kinds.environment,
                "Or an environment that you already have.",
                project=Scope.PROGRAM,
                excludes=_OF_A_BUILD,
            ),
        ),
    ),
    Command(
        "sweep",
        _CHECK,
        "[REPRO]...",
        "Run every release that matches, and print the affected ranges.",
        "",
        (
            row_for(
                "versions",
                kinds.version,
                "Such as '>=4.40,<4.42', '4.40.2,4.41.0' or all.",
                "SPEC",
                project=Scope.PROGRAM,
                required=True,
            ),
            _end(
                "good",
                "The reference. [default: the oldest that runs]",
                kinds.version,
                needs="compare",
            ),
            _TOLERANCE,
        ),
    ),
    Command(
        "qualify",
        _CHECK,
        "CANDIDATE [REPRO]...",
        "Compare a candidate with a baseline release.",
        "CANDIDATE is a requirement, wheel, folder or git URL. Runs the given repros, or all in "
        "the catalogue that depend on the package. Exits 0 if the candidate qualifies, 1 if it "
        "regressed, 3 if what it takes was not tested.",
        (
            row_for(
                "baseline",
                kinds.version,
                "[default: the release before, or the one that your project pins]",
            ),
            row_for(
                "along",
                kinds.paths,
                "A further candidate; or `.`, your project.",
                "CANDIDATE",
                flag="with",
            ),
            row_for(
                "downstream",
                kinds.listing,
                "A TOML list of projects whose tests to run, or `transformers`.",
                project=Scope.SUBJECT,
            ),
            row_for(
                "new",
                kinds.switch,
                "Judge the releases that came since the last run, and bisect each new finding.",
                project=Scope.ALWAYS,
            ),
            _document("junit", "Also write JUnit XML."),
            _document("markdown", "Also write Markdown."),
            _document("html", "Also write one HTML page."),
            _like("compare", kind=kinds.measures),
            _TOLERANCE,
        ),
    ),
    Command(
        "upgrade",
        _CHECK,
        "[REPRO]",
        "Find the newest versions on which it still works.",
        "Exits 0 if all moved, 1 if a package is held back, 3 if --good does not work.",
        (
            _end(
                "good",
                "Where it works: a freeze, requirements, lock, environment folder or date.",
                metavar="ENV",
                required=True,
            ),
            row_for("out", kinds.document, "Write the pins, for pip or uv.", group=Group.OUTPUT),
            _TOLERANCE,
        ),
    ),
    Command(
        "shrink",
        _REPORT,
        "[REPRO]",
        "Cut a script or a project down, and keep its bug.",
        "",
        (
            row_for(
                "out",
                kinds.folder,
                "A new folder for the result.",
                project=Scope.ALWAYS,
                required=True,
            ),
            _end(
                "good", "Where it passes. [default: as `why` or `bisect` last found]", project=None
            ),
            _end("bad", "Likewise, where it shows the bug.", project=None),
            row_for(
                "budget",
                kinds.duration,
                "Such as 90s, 10m or 1h. The same command goes on. [default: 30m]",
                project=Scope.ALWAYS,
            ),
            replace(_REPORT_FILE, group=Group.PROGRAM),
        ),
    ),
    Command(
        "report",
        _REPORT,
        "[REPRO]",
        "Print a report of the repro's latest answer.",
        "Without REPRO, that of the `command` in pyproject.toml. "
        "With --bundle, exits 3 if that could not be verified.",
        (
            row_for("format", _choice("md", "html"), "[default: md]", project=Scope.ALWAYS),
            row_for(
                "bundle",
                kinds.folder,
                "Write a folder that shows both sides with uv alone, and check it.",
                excludes=("format",),
            ),
            *(_like(name, needs="bundle") for name in _OF_A_BUNDLE),
            SHARED["home"],
            SHARED["cache"],
            NO_CONFIG,
        ),
    ),
    Command(
        "new",
        _REPORT,
        "NAME",
        "Write the skeleton of a repro to NAME.py.",
        "",
        (
            row_for(
                "issue", kinds.listing, "A pasted upstream issue to fill it in from.", flag="from"
            ),
        ),
    ),
    Command(
        "results",
        _KEEP,
        "",
        "Print the table of stored probes.",
        "",
        (
            row_for("format", _choice("table", "csv", "json", "parquet"), "[default: table]"),
            row_for("repro", kinds.texts, "Only this repro's probes.", "NAME"),
            row_for("package", kinds.texts, "Only this package's.", "NAME"),
            row_for(
                "outcome", kinds.texts, "Only pass, fail, other, unbuildable or skip.", "OUTCOME"
            ),
            row_for("since", kinds.day, "Only those run on or after this day."),
            row_for("until", kinds.day, "Only those run on or before this day."),
            row_for("tests", kinds.switch, "A row for each test of a suite."),
            row_for("matrix", kinds.switch, "The latest outcome of each repro on each release."),
            SHARED["home"],
            NO_CONFIG,
        ),
    ),
    Command(
        "list",
        _KEEP,
        "",
        "List the catalogue of repros, and which have a stored answer.",
        "",
        (SHARED["home"], NO_CONFIG),
    ),
    Command(
        "doctor",
        _KEEP,
        "",
        "Check this machine: its GPUs, the index, the Pythons and the disk.",
        "Exits 4 if one of them will not do.",
        (SHARED["index_url"], SHARED["home"], SHARED["cache"], NO_CONFIG),
    ),
    Command(
        "gc",
        _KEEP,
        "",
        "Remove idle built environments.",
        "All go, unless limited. Results stay, and their size is shown.",
        (
            _like("max_disk", "Keep the most recently used, up to this size.", group=Group.COMMON),
            row_for("older_than", kinds.amount, "Remove those not used for this long.", "DAYS"),
            SHARED["home"],
            SHARED["cache"],
            NO_CONFIG,
        ),
    ),
]
COMMANDS = {command.name: command for command in _COMMANDS}
