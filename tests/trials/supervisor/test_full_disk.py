"""A disk that is really full: a small tmpfs in a mount namespace of the test's own."""

import json
import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

# Fills the disk, runs the command, makes room, and runs it again.
TWICE = """
disk=$1 free=$2; shift 2
mount -t tmpfs -o size=8m none "$disk" || exit
head -c $((8 * 1024 * 1024 - free)) /dev/zero > "$disk/ballast"
"$@" > full.json; echo $?
rm "$disk/ballast"
"$@" > roomy.json; echo $?
"""


@pytest.fixture
def twice(lab):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("this machine allows no mount namespace")
    lab.cache = lab.folder / "own-cache"

    def run(script, where, free):
        disk = lab.folder / "disk"
        disk.mkdir()
        command = [sys.executable, "-m", "firstbad", "run", script, "--version=1.0.0", "--json"]
        command += lab.flags
        if where.startswith("--"):
            command.append(f"{where}={disk}")
        else:
            command = ["env", f"{where}={disk}", *command]
        shell = ["unshare", "-rm", "sh", "-c", TWICE, "sh", disk, str(free), *command]
        done = subprocess.run(shell, capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        full, roomy = (
            json.loads((lab.folder / f"{n}.json").read_text()) for n in ("full", "roomy")
        )
        assert done.stdout.split() == ["4", "0"], (full, roomy)
        assert "disk" in full["message"] or "No space" in full["message"]
        assert (roomy["outcome"], roomy["cached"]) == ("pass", False)

    return run


@pytest.mark.soak
@pytest.mark.parametrize(
    ("where", "free"),
    [
        ("--home", 0),
        ("--home", 100_000),
        ("--cache", 0),
        ("--cache", 500_000),
        ("UV_CACHE_DIR", 500_000),
    ],
)
def test_it_is_a_fault_and_the_same_command_works_once_there_is_room(lab, twice, where, free):
    lab.index.add("lib", "1.0.0", files={"lib/data": "x" * 1_000_000})
    twice(lab.script("import lib\nprint('x' * 500_000)"), where, free)


@pytest.mark.parametrize("ending", ["raise RuntimeError('unexpected pos 64 vs 0')", "os.abort()"])
def test_a_repro_that_does_not_say_why_it_could_not_write_gets_no_verdict(lab, twice, ending):
    lab.history(".")
    body = f"""
        import os
        try:
            open("checkpoint", "wb").write(b"x" * 2_000_000)
        except OSError:
            {ending}
    """
    twice(lab.script(body), "TMPDIR", 500_000)


@pytest.mark.parametrize("ending", ["raise RuntimeError('unexpected pos') from None", "failed = 1"])
def test_nor_does_one_that_cleans_up_after_itself(lab, twice, ending):
    lab.history(".")
    body = f"""
        import tempfile
        failed = 0
        with tempfile.TemporaryDirectory() as folder:
            try:
                open(folder + "/checkpoint", "wb").write(b"x" * 2_000_000)
            except OSError:
                {ending}
        assert not failed
    """
    twice(lab.script(body), "TMPDIR", 1_500_000)
