"""Each command: its flags, the function it calls, and its exit code."""

import json
from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Any

import click

import firstbad as api
from firstbad.cli import flags as shared
from firstbad.cli.columns import table
from firstbad.cli.flags import Sectioned, flag, flags, repeatable, switch
from firstbad.cli.progress import Lines, progress
from firstbad.model.basics.text import counted


class Exit(IntEnum):
    OK = 0
    BUG = 1
    BAD_INPUT = 2
    NO_ANSWER = 3
    MACHINE = 4
    INTERRUPTED = 130


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="firstbad")
def firstbad() -> None:
    """Find the release that brought a bug, and the one that fixed it.

    REPRO is a name in the catalogue (see `firstbad list`) or a script's path.
    """


def _show(as_json: bool, data: Mapping[str, Any], drawing: Callable[[], None]) -> None:
    if as_json:
        click.echo(json.dumps({"schema": 1, **data}, indent=2))
    else:
        drawing()


def _call(function: Any, *words: Any, as_json: bool, several: bool = False, **more: Any) -> Any:
    """Call a command's function with progress on, and print its result."""
    from firstbad.cli.draw import draw  # not at the top, which keeps --help quick

    with progress(several) as listener:
        result = function(*words, listener=listener, **_given(more))
    _show(as_json, result.to_dict(), lambda: draw(result))
    return result


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


@firstbad.command(cls=Sectioned)
@click.argument("repro", required=False)
@flag("--good", "VERSION|ENV", "Where it worked: a release, a freeze, a lock, a folder or a date.")
@flag("--bad", "VERSION|ENV", "Likewise, where it broke. [default: the packages of --as-of]")
@flag("--in-env", "PYTHON", "Or the environment in which it broke.")
@flags(shared.COMMAND, shared.WITH, shared.PACKAGE, shared.SCRIPT, shared.MACHINE)
def why(repro: str | None, **options: Any) -> Exit:
    """Start here: find what broke it, and what cures it.

    Give what you know: a package, ends, an environment, or --as-of for the day that you saw it.
    """
    result = _call(api.why, repro, **options)
    return Exit.OK if result.status == "found" else Exit.NO_ANSWER


@firstbad.command(cls=Sectioned)
@click.argument("repro", required=False)
@flag("--out", "DIR", "A new folder for the result.", required=True)
@flag("--good", "VERSION|ENV", "Where it passes. [default: as `why` or `bisect` last found]")
@flag("--bad", "VERSION|ENV", "Likewise, where it shows the bug.")
@flag("--budget", "TIME", "Such as 90s, 10m or 1h. The same command goes on. [default: 30m]")
@flags(shared.COMMAND, shared.WITH, shared.PACKAGE, shared.SCRIPT, shared.MACHINE)
def shrink(repro: str | None, **options: Any) -> Exit:
    """Cut a script or a project down, and keep its bug."""
    result = _call(api.shrink, repro, **options)
    return Exit.OK if result.status == "shrunk" else Exit.NO_ANSWER


@firstbad.command(cls=Sectioned)
@click.argument("repro", required=False)
@flag("--version", "VERSION", "The release to run it on, or `latest`.")
@flag("--in-env", "PYTHON", "Or an environment that you already have.")
@flags(shared.COMMAND, shared.WITH, shared.PACKAGE, shared.SCRIPT, shared.MACHINE)
def run(repro: str | None, **options: Any) -> Exit:
    """Run a repro once. Exits 0 if it passes, 1 if it shows the bug, 3 if it is untestable."""
    probe = _call(api.run, repro, **options)
    return {"pass": Exit.OK, "fail": Exit.BUG}.get(probe.outcome, Exit.NO_ANSWER)


@firstbad.command(cls=Sectioned)
@click.argument("repro", required=False)
@switch("--fix", "Also find the first later release that passes.")
@switch("--fix-only", "Find only that, from --bad on.")
@switch("--flaky", "The bug shows only in some runs: search by probability.")
@switch("--suspects", "Also rank the changed functions that the failing run executed.")
@flag("--repo", "URL|PATH", "Search commits; --good and --bad are refs, or releases with a tag.")
@flag("--confidence", "P", "For a flaky or a timed search. [default: 0.95]", type=float)
@flag(
    "--max-runs",
    "N",
    "The budget of a flaky search, or of one comparison. [default: 120]",
    type=int,
)
@flags(shared.COMMAND, shared.WITH, shared.PACKAGE, shared.ENDS, shared.SCRIPT, shared.MACHINE)
def bisect(repro: str | None, **options: Any) -> Exit:
    """Find the first bad release. Exits 0 if it is found, 3 without a definite answer."""
    result = _call(api.bisect, repro, **options)
    return Exit.OK if result.status in ("found", "fixed", "not-fixed") else Exit.NO_ANSWER


@firstbad.command(cls=Sectioned)
@click.argument("repros", metavar="[REPRO]...", nargs=-1)
@flag("--versions", "SPEC", "Such as '>=4.40,<4.42', '4.40.2,4.41.0' or all.", required=True)
@flag("--good", "VERSION", "For --compare, the reference. [default: the oldest that runs]")
@flags(shared.COMMAND, shared.WITH, shared.PACKAGE, shared.SCRIPT, shared.MACHINE)
def sweep(repros: tuple[str, ...], **options: Any) -> Exit:
    """Run every release that matches. Prints the affected ranges."""
    result = _call(api.sweep, *repros, several=len(repros) > 1, **options)
    return Exit.OK if result.definite else Exit.NO_ANSWER


@firstbad.command(cls=Sectioned)
@click.argument("repro", required=False)
@flag("--good", "ENV", "A freeze, requirements, lock, environment folder or date.", required=True)
@flag("--bad", "ENV", "Likewise, where it fails.", required=True)
@flags(shared.COMMAND, shared.WITH, shared.SCRIPT, shared.MACHINE)
def culprit(repro: str | None, **options: Any) -> Exit:
    """Find which dependency broke it. Each end is an environment or a date."""
    result = _call(api.culprit, repro, **options)
    return Exit.OK if result.status == "found" else Exit.NO_ANSWER


@firstbad.command(cls=Sectioned)
@click.argument("repro", required=False)
@flag("--good", "VERSION|ENV", "A release, or an environment as `culprit` takes it.")
@flag("--bad", "VERSION|ENV", "Likewise, the other side.")
@flag("--html", "FILE", "Also write one HTML page, with plots.")
@flags(shared.COMMAND, shared.WITH, shared.PACKAGE, shared.SCRIPT, shared.MACHINE)
def diff(repro: str | None, **options: Any) -> Exit:
    """Show all that differs between two releases, and where a training run parts."""
    result = _call(api.diff, repro, **options)
    return Exit.OK if result.status in ("different", "same") else Exit.NO_ANSWER


@firstbad.command(cls=Sectioned)
@click.argument("candidate")
@click.argument("repros", metavar="[REPRO]...", nargs=-1)
@flag("--baseline", "VERSION", "[default: the release before, or the one that your project pins]")
@click.option(
    "--with",
    "along",
    metavar="CANDIDATE",
    multiple=True,
    help="A further candidate; or `.`, your project.",
)
@flag("--downstream", "FILE", "A TOML list of projects whose tests to run, or `transformers`.")
@switch("--new", "Judge the releases that came since the last run, and bisect each new finding.")
@flag("--junit", "FILE", "Also write JUnit XML.")
@flag("--markdown", "FILE", "Also write Markdown.")
@flag("--html", "FILE", "Also write one HTML page.")
@flags(shared.COMMAND, shared.SCRIPT, shared.MACHINE)
def qualify(candidate: str, repros: tuple[str, ...], **options: Any) -> Exit:
    """Compare a candidate with a baseline release.

    CANDIDATE is a requirement, wheel, folder or git URL.
    Runs the given repros, or all in the catalogue that depend on the package. Exits 0 if the
    candidate qualifies, 1 if it regressed, 3 if what it takes was not tested.
    """
    result = _call(api.qualify, candidate, *repros, several=True, **options)
    return {"qualified": Exit.OK, "regressed": Exit.BUG}.get(result.status, Exit.NO_ANSWER)


@firstbad.command()
@click.argument("repro")
@click.option("--format", "form", type=click.Choice(["md", "html"]), default="md")
@flag("--bundle", "DIR", "Write a folder that shows both sides with uv alone, and check it.")
@flags(shared.INDEX, shared.FOLDERS, shared.RIGHTS, shared.JSON)
def report(repro: str, form: Any, bundle: str | None, as_json: bool, **options: Any) -> Exit:
    """Print a report of the repro's latest answer.

    With --bundle, exits 3 if that could not be verified.
    """
    if bundle:
        from firstbad.cli import draw

        made = api.bundle(repro, bundle, listener=Lines(several=False), **options)
        _show(as_json, made.to_dict(), lambda: draw.bundle(made))
        return Exit.OK if made.verified else Exit.NO_ANSWER
    text = api.report(repro, form, home=options["home"], listener=Lines(several=False))
    _show(as_json, {"format": form, "report": text}, lambda: click.echo(text.encode(), nl=False))
    return Exit.OK


@firstbad.command()
@click.option("--format", "form", type=click.Choice(["table", "csv", "json", "parquet"]))
@repeatable("--repro", "NAME", "Only this repro's probes.")
@repeatable("--package", "NAME", "Only this package's.")
@repeatable("--outcome", "OUTCOME", "Only pass, fail, other, unbuildable or skip.")
@flag("--since", "DATE", "Only those run on or after this day.")
@flag("--until", "DATE", "Only those run on or before this day.")
@switch("--tests", "A row for each test of a suite.")
@switch("--matrix", "The latest outcome of each repro on each release.")
@flags(shared.FOLDERS, shared.JSON)
def results(form: str | None, as_json: bool, cache: str | None, **options: Any) -> None:
    """Print the table of stored probes."""
    from firstbad.cli import tables

    form = "json" if as_json else form or "table"
    probes = api.results(tracebacks=form != "table", **_given(options))
    tables.write(probes, form, options["matrix"], wrapped=as_json)


@firstbad.command("list")
@flags(shared.FOLDERS, shared.JSON)
def list_repros(as_json: bool, **unused: Any) -> None:
    """List the catalogue of repros."""
    fields = ["name", "package", "good", "bad", "ranks", "title", "source"]
    rows = [{name: getattr(repro, name) for name in fields} for repro in api.list_repros()]
    shown = [fields[:-1], *([row[name] or "" for name in fields[:-1]] for row in rows)]
    _show(as_json, {"repros": rows}, lambda: table(shown))


@firstbad.command()
@flags(shared.INDEX, shared.FOLDERS, shared.JSON)
def doctor(as_json: bool, **options: Any) -> Exit:
    """Check this machine: its GPUs, the index, the Pythons and the disk.

    Exits 4 if one of them will not do.
    """
    from firstbad.cli.draw import checkup

    result = api.doctor(**options)
    _show(as_json, result.to_dict(), lambda: checkup(result))
    return Exit.MACHINE if result.status == "problem" else Exit.OK


@firstbad.command()
@flag("--max-disk", "GB", "Keep the most recently used, up to this size.", type=float)
@flag("--older-than", "DAYS", "Remove those not used for this long.", type=float)
@flags(shared.FOLDERS, shared.JSON)
def gc(as_json: bool, home: str | None, **options: Any) -> None:
    """Remove idle built environments. All go, unless limited; results stay."""
    done = api.gc(**options)
    summary = (
        f"Removed {counted(done.removed, 'environment')} ({_size(done.freed_bytes)}), "
        f"and kept {done.kept} ({_size(done.kept_bytes)})."
    )
    _show(as_json, done.to_dict(), lambda: click.echo(summary))


@firstbad.command()
@click.argument("name")
@click.option("--from", "issue", metavar="FILE", help="A pasted upstream issue to fill it in from.")
@flags(shared.FOLDERS, shared.JSON)
def new(name: str, issue: str | None, as_json: bool, **unused: Any) -> None:
    """Write the skeleton of a repro to NAME.py."""
    made = api.new(name, issue=issue)
    summary = f"Wrote {made.path}. Marked TODO: {', '.join(made.missing) or 'read the code'}."
    _show(as_json, made.to_dict(), lambda: click.echo(summary))
