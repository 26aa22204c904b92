"""Seeded property tests: whatever is typed or saved, a parser gives a value or a clear error."""

import contextlib
import os
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from unittest import mock

import pytest
import tomli_w
from hypothesis import example, given
from hypothesis import strategies as st
from packaging.version import Version

from firstbad import BadInput, MachineFault
from firstbad.commands.inputs.load import load_repro
from firstbad.commands.inputs.settings import read_settings
from firstbad.commands.inputs.text import read_text
from firstbad.environments.indexes import discover
from firstbad.environments.listing.versions import find, matching
from firstbad.environments.uv import Unbuildable, _failure
from firstbad.model.basics.dates import end_of, start_of
from firstbad.model.packages.candidate import Candidate
from firstbad.trials.gpus import survey

RELEASES = [Candidate("lib", version) for version in ("1.0", "1.1rc1", "1.1", "2.0.0", "1!0")]


def typed(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=3), max_size=6).map("".join)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers")


@given(
    typed(">=", "<", "==", "===", "~=", "!=", "1", ".0", "1.1", "v", "*", ",", " ", "rc1", "all")
)
@example("1" * 5000)
@example(">=" + "1" * 5000)
def test_versions(spec):
    with contextlib.suppress(BadInput):
        chosen = matching(RELEASES, spec, pre=False)
        assert chosen and chosen == [release for release in RELEASES if release in chosen]
    with contextlib.suppress(BadInput):
        assert Version(find(RELEASES, spec, "good").version) == Version(spec.removeprefix("=="))


@given(st.dates().map(date.isoformat) | typed("2024", "-05", "-19", "T", "12:00", "+14:00", "Z"))
@example("9999-12-31")
@example("0001-01-01T00:00+14:00")
def test_dates(text):
    with contextlib.suppress(BadInput):
        start, end = start_of(text, "--since"), end_of(text, "--until")
        assert end - start in (timedelta(0), timedelta(days=1)) and end.tzinfo is UTC
        assert isinstance(end + timedelta(days=30), datetime)


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\r")), st.data())
def test_text_reads_the_same_in_every_encoding(folder, text, data):
    encoding = data.draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
    line_end = data.draw(st.sampled_from(["\n", "\r\n"]))
    (folder / "text").write_bytes(f"x\n\n{text}".replace("\n", line_end).encode(encoding))
    assert read_text(folder / "text", 1 << 20) == f"x\n\n{text}"


@given(
    st.binary()
    | typed("# coding: ", "hex", "idna", "utf-7", "unicode_escape", "\n\\ud800").map(str.encode)
)
@example(b"# coding: idna\nxn--\xff")
@example(b"# coding: unicode_escape\n\\ud800")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_any_bytes_are_text_or_bad_input(folder, data):
    (folder / "bytes").write_bytes(data)
    with contextlib.suppress(BadInput):
        assert b"\r" not in read_text(folder / "bytes", 1 << 20).encode()


@pytest.mark.parametrize(
    "line",
    [
        "args = " + "[" * 5000 + "]" * 5000,
        "ranks = " + "1" * 5000,
        "timeout = " + "1" * 400,
        "expect = 'a{99999999999999999999}'",
        "expect = '" + "(" * 5000 + ")" * 5000 + "'",
        "hold = ['a; " + "(" * 5000 + "']",
        "files = ['" + "x" * 5000 + "']",
        "good = 2024-05-19",
    ],
    ids=range(8),
)
def test_a_header_out_of_all_proportion_is_bad_input(folder, line):
    (folder / "bug.py").write_text(f"# /// script\n# [tool.firstbad]\n# {line}\n# ///\n")
    with pytest.raises(BadInput) as refusal:
        load_repro(folder / "bug.py", {})
    assert len(str(refusal.value)) < 20_000


PATHS = typed("~", "~nobody-at-all", "/", "..", "x" * 300, "\0", "a b", ".py")


@given(PATHS)
def test_paths(path):
    with contextlib.suppress(BadInput):
        assert load_repro(path, {}).script
    with contextlib.suppress(BadInput):
        assert read_settings({"home": path}).home.is_absolute()
    with contextlib.suppress(BadInput):
        assert load_repro("wandb_fsdp", {"requirements": path}).dependencies


@given(typed("srun", "env", " ", "'", "\\", "\0", "ray://", "[::1]", ":", "6379", "auto"))
def test_places_to_run(text):
    with contextlib.suppress(BadInput):
        assert read_settings({"exec_prefix": text}).exec_prefix
    with contextlib.suppress(BadInput):
        address = read_settings({"ray": text}).ray
        assert address == "auto" or 0 <= int(address.rpartition(":")[2]) < 65536


SETTINGS = st.recursive(
    st.sampled_from(["http://127.0.0.1/simple", ".", "", "flat", "\0"])
    | st.booleans()
    | st.integers(0, 9),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(
                [
                    "index",
                    "url",
                    "name",
                    "default",
                    "pip",
                    "find-links",
                    "index-url",
                    "cache-dir",
                    "tool",
                ]
            ),
            inner,
            max_size=3,
        )
    ),
)


@given(SETTINGS.filter(lambda one: isinstance(one, dict)), st.sampled_from(["uv", "pyproject"]))
@example({"tool": 1}, "pyproject")
@example({"tool": {"uv": 1}}, "pyproject")
@example({"index": [{"url": ".", "name": ["x"]}]}, "uv")
def test_uv_settings(folder, table, name):
    (folder / f"{name}.toml").write_text(tomli_w.dumps(table))
    try:
        indexes = discover(None, {"XDG_CONFIG_HOME": os.devnull}, Path(folder))
        assert all("://" in index.url for index in indexes.indexes + indexes.links)
    except BadInput as error:
        assert "index" in str(error)
    finally:
        (folder / f"{name}.toml").unlink()


@given(
    typed("0", "1", ", ", "GPU-a", "A100", "\n"), st.none() | typed("0", "1", ",", "GPU-", "MIG-")
)
def test_gpu_listings(listing, visible):
    with mock.patch.object(survey, "_ask", return_value=listing), mock.patch("shutil.which"):
        gpus = replace(survey.survey(), visible=visible).offered
    assert all(gpu.id in listing for gpu in gpus)
    assert visible is None or len(gpus) == len(set(gpus)) <= visible.count(",") + 1


@given(
    typed("error: ", "  cause: ", "\n", "No solution found", "Failed to build"),
    st.sampled_from(["hint: 401 Unauthorized", "  cause: No space left on device"]),
    st.integers(-9, 2),
)
def test_uvs_errors_blame_a_package_only_where_the_machine_is_clear(output, fault, code):
    assert isinstance(
        _failure(output, code), MachineFault if code < 0 else MachineFault | Unbuildable
    )
    assert isinstance(_failure(f"{output}\n{fault}\n", code), MachineFault)
