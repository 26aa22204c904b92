"""Every link of the manual leads somewhere, and every command line in it is one that we accept."""

import ast
import itertools
import re
from urllib.parse import unquote, urlsplit

import click
import pytest

from firstbad.cli.commands import firstbad
from support import manual

each_page = pytest.mark.parametrize(
    "page", manual.PAGES, ids=lambda page: str(page.relative_to(manual.ROOT))
)
_NOXFILE = ast.parse((manual.ROOT / "noxfile.py").read_text())
SESSIONS = {
    node.name for node in _NOXFILE.body if isinstance(node, ast.FunctionDef) and node.decorator_list
}
"""nox's sessions other than those that stand for a command."""


def parse(words):
    """Have the real command line read the words after `firstbad`, and run nothing."""
    words = [*itertools.takewhile(lambda word: word not in (">", ">>", "|"), words)]
    words = [word for word in words if word != "..."]
    if not words or words[0] == "COMMAND":
        return
    try:
        if words[0].startswith("-"):
            firstbad.make_context("firstbad", words)
        else:
            parent = click.Context(firstbad, **firstbad.context_settings)
            name, command, rest = firstbad.resolve_command(parent, words)
            command.make_context(name, rest, parent=parent)
    except click.exceptions.Exit:
        pass  # --help and --version


def check(words):
    """Raise if the words are a command of firstbad or nox that would be refused."""
    match words:
        case ["firstbad", *rest]:
            parse(rest)
        case ["nox", "-s", session, *rest] if session in SESSIONS:
            for path in (word for word in rest if word.startswith("tests/")):
                assert (manual.ROOT / path.partition("::")[0]).exists(), path
        case ["nox", "-s", name, *rest]:
            assert rest[:1] in ([], ["--"]), "a session's arguments follow --"
            parse([name, *rest[1:]])


@each_page
def test_commands_in_blocks_parse(page):
    for command in manual.block_commands(page):
        check(command.words)


@each_page
def test_commands_in_sentences_parse(page):
    for code in manual.inline_code(page):
        if re.match(r"(firstbad|nox -s) ", code):
            for command in manual.commands(code):
                try:
                    check(command.words)
                except click.MissingParameter:
                    continue  # a sentence may name a command without its arguments


@pytest.mark.parametrize(
    "line",
    [
        "firstbad why app.py --no-such-flag",
        "firstbad wyh app.py",
        "firstbad bisect app.py --good",
        "nox -s bisect -- wandb_fsdp --no-such-flag",
        "nox -s no-such-session",
    ],
)
def test_a_wrong_command_would_be_noticed(line):
    with pytest.raises(click.UsageError):
        check(manual.Command(line).words)


@each_page
def test_links_resolve(page):
    broken = []
    for link in manual.links(page):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        if not target.exists() or (url.fragment and url.fragment not in manual.anchors(target)):
            broken.append(link)
    assert not broken


def test_the_readme_leads_to_every_page():
    readme = manual.ROOT / "README.md"
    linked = {manual.ROOT / urlsplit(link).path for link in manual.links(readme)}
    assert {*manual.ROOT.glob("docs/**/*.md")} <= linked
