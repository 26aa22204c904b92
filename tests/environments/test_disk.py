"""The disk limit, and whose cache firstbad may delete in."""

import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from uv import find_uv_bin

import firstbad
from firstbad.environments import flocks


@pytest.fixture
def big(lab):
    """A script for two releases that share a large wheel, in a cache of their own."""
    lab.cache = lab.folder / "own-cache"
    lab.history("..")
    lab.index.add("big", "1", files={"big/data": "x" * 11_000_000})
    return lab.script(dependencies=["lib", "big"])


def wrap_uv(lab, monkeypatch, change):
    """Have uv started with other arguments, which `change` makes of `words`."""
    wrapper = lab.folder / "uv"
    wrapper.write_text(
        f"#!{sys.executable} -IS\nimport os, sys\nwords = sys.argv[1:]\n{change}\n"
        f"os.execv({find_uv_bin()!r}, ['uv', *words])"
    )
    wrapper.chmod(0o755)
    monkeypatch.setattr("uv.find_uv_bin", lambda: str(wrapper))


@pytest.mark.slow
@pytest.mark.soak
@pytest.mark.parametrize("ahead", [False, True])
def test_a_sweep_stays_within_its_disk_in_uvs_cache_too_and_keeps_what_it_shares(
    lab, monkeypatch, ahead
):
    cache, downloads = lab.folder / "own-cache", lab.folder / "own-cache" / "uv"
    monkeypatch.delenv("UV_CACHE_DIR")
    for patch in range(8):
        lab.index.add("big", str(patch // 2), files={"big/data": "x" * 11_000_000}, day=patch // 2)
        lab.index.add("lib", f"1.0.{patch}", day=patch, requires=[f"big=={patch // 2}"])
    # Room is made after a build, so a probe may see the one that is being built ahead.
    body = f"""
        import big, glob, os
        assert len(glob.glob("{downloads}/archive-*/*/big")) <= {2 + 2 * ahead}
        raise SystemExit(print(os.stat(big.__file__).st_mtime_ns))
    """
    probes = lab.sweep(lab.script(body), cache=cache, max_disk=0.025, plain=not ahead).probes
    assert [probe.outcome for probe in probes] == ["pass"] * 8
    firstbad.gc(cache=cache, max_disk=0.025)
    assert 0 < len(list(downloads.glob("archive-*/*/big"))) <= 2
    assert len({(probe.logs / "rank0.log").read_text() for probe in probes}) == 4
    assert lab.run(lab.script("import big"), cache=cache).outcome == "pass"


@pytest.mark.parametrize("named", [True, False])
def test_nothing_is_deleted_in_the_users_cache(lab, big, monkeypatch, named):
    theirs = lab.folder / "xdg" / "uv"
    monkeypatch.setenv("XDG_CACHE_HOME", str(theirs.parent))
    monkeypatch.setenv("UV_CACHE_DIR", str(theirs))
    lab.sweep(big)
    if not named:
        monkeypatch.delenv("UV_CACHE_DIR")
    before = set(theirs.rglob("*"))
    assert firstbad.gc(cache=lab.cache).removed == 2
    assert before <= set(theirs.rglob("*")) and list(theirs.glob("archive-*/*/big/data"))


@pytest.mark.usefixtures("unconfined")
def test_the_users_cache_is_left_when_a_repro_has_edited_it(lab, big, monkeypatch):
    monkeypatch.setenv("UV_CACHE_DIR", str(lab.folder / "theirs"))
    edit = lab.script("import lib, os; os.system(f'echo 1 / 0 >> {lib.__file__}')", name="edit")
    assert "`uv cache clean lib`" in lab.run(edit).warnings[0]
    assert lab.run(big).outcome == "pass"
    assert list((lab.folder / "theirs").glob("archive-*/*/lib/__init__.py"))


def test_no_wheel_goes_while_a_uv_runs(lab, big, monkeypatch):
    monkeypatch.delenv("UV_CACHE_DIR")
    held = []

    def look(path):
        with flocks.try_lock(lab.cache / "locks" / "uv.downloads") as free:
            held.extend([not free] * path.startswith("/files/"))

    lab.index.sabotage = look
    lab.run(big)
    assert held and all(held)
    with flocks.lock(lab.cache / "locks" / "uv.downloads", shared=True):
        assert firstbad.gc(cache=lab.cache).removed == 1
        assert list(lab.cache.glob("uv/archive-*/*/big"))
    firstbad.gc(cache=lab.cache)
    assert not list(lab.cache.glob("uv/archive-*/*/big"))


def test_a_shared_wheel_counts_once_where_uv_would_reflink(lab, big, monkeypatch):
    # To `stat`, a reflink is a copy.
    unless_told = "not any(word.startswith('--link-mode') for word in words)"
    wrap_uv(
        lab, monkeypatch, f"words += ['--link-mode=copy'] * ('sync' in words and {unless_told})"
    )
    lab.sweep(big)
    assert 11e6 < firstbad.gc(cache=lab.cache, max_disk=1).kept_bytes < 12e6


def test_where_files_cannot_be_linked_each_copy_counts_and_no_wheel_in_use_goes(
    lab, big, monkeypatch
):
    monkeypatch.delenv("UV_CACHE_DIR")
    wrap_uv(lab, monkeypatch, "words = [word.replace('=hardlink', '=copy') for word in words]")
    lab.sweep(big)
    assert firstbad.gc(cache=lab.cache, max_disk=1).kept_bytes > 22e6
    assert firstbad.gc(cache=lab.cache, max_disk=0.015).removed == 1
    assert list(lab.cache.glob("uv/archive-*/*/big"))


def test_uvs_version_is_capped():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (uv,) = (one for one in map(Requirement, project["dependencies"]) if one.name == "uv")
    assert "0.99" not in uv.specifier
