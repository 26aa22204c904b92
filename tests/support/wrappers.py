"""The ways in which programs call `lib.work()`, such that its exception is not what ends them."""

_CHILD = "import subprocess, sys\nline = [sys.executable, 'job.py']\n"
_MAIN = "import lib, multiprocessing, sys\nif __name__ == '__main__':\n    "
_CASE = "import lib, unittest\nclass T(unittest.TestCase):\n    def test(self):\n        "
_TRY = "import lib, logging, os, sys, traceback\ntry: lib.work()\nexcept Exception as e: "

_PROGRAMS = {
    "direct": "import lib\nlib.work()",
    "group": "import asyncio, lib\nasync def job(): lib.work()\nasync def main():\n"
    "    async with asyncio.TaskGroup() as group: group.create_task(job())\nasyncio.run(main())",
    "from": _TRY + "raise RuntimeError('the job failed') from e",
    "from_none": _TRY + "raise RuntimeError('the job failed') from None",
    "handling": _TRY + "raise RuntimeError('the job failed')",
    "cleanup": "import lib\ntry: lib.work(); done = 1\nfinally: print(done)",
    "exit_text": _TRY + "sys.exit(f'failed: {e}')",
    "raise_exit": _TRY + "raise SystemExit(2)",
    "hard_exit": _TRY + "os._exit(1)",
    "logged": _TRY + "logging.exception('no')\nelse: sys.exit(0)\nsys.exit(1)",
    "printed": _TRY + "print(traceback.format_exc())\nelse: sys.exit(0)\nraise SystemExit(1)",
    "unittest": _CASE + "lib.work()\nunittest.main()",
    "subtest": _CASE + "with self.subTest(): lib.work()\nunittest.main()",
    "thread": "import lib, threading\nout = []\n"
    "t = threading.Thread(target=lambda: out.append(lib.work()))\nt.start(); t.join()\nassert out",
    "subprocess": _CHILD + "subprocess.run(line, check=True)",
    "captured": _CHILD + "assert subprocess.run(line, capture_output=True).returncode == 0",
    "bare_child": _CHILD + "subprocess.run(line, check=True, capture_output=True, env={})",
    "system": "import os, sys\nsys.exit(bool(os.system('python job.py')))",
    "grandchild": _CHILD
    + "subprocess.check_call(line if sys.argv[1:] else [*line[:1], __file__, 'x'])",
    "process": _MAIN + "p = multiprocessing.Process(target=lib.work); p.start(); p.join()\n"
    "    sys.exit(p.exitcode and 1)",
    "spawn_pool": _MAIN
    + "with multiprocessing.get_context('spawn').Pool(1) as p: p.apply(lib.work)",
    "executor": "import concurrent.futures as f, lib\n"
    "with f.ProcessPoolExecutor(1) as pool: pool.submit(lib.work).result()",
}
_SCRIPTS = {
    "script": "set -e\npython job.py\necho done",
    "lax_script": "python job.py\necho done",
    "own_path": "export PYTHONPATH=.\npython job.py || exit 3",
    "uv_script": "uv run --no-sync job.py",
}
_LINES = {"pipe": "python job.py 2>&1 | tee log", "discover": "python -m unittest"}
WRAPPERS = [*_PROGRAMS, *_SCRIPTS, *_LINES]


def command_for(wrapper, folder, job=_PROGRAMS["direct"]):
    """Write a wrapper's files, and return the line that runs it."""
    (folder / "job.py").write_text(job)
    (folder / "test_job.py").write_text(_CASE + "lib.work()")
    if wrapper in _PROGRAMS:
        (folder / "main.py").write_text(_PROGRAMS[wrapper])
        return "python main.py"
    if wrapper in _SCRIPTS:
        (folder / "run.sh").write_text(_SCRIPTS[wrapper])
        return "bash run.sh"
    return _LINES[wrapper]
