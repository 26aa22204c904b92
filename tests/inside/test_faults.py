"""Which errors are the emulation's own. Its code is planted here, and torch is only a name."""

import linecache
import sys
import textwrap
import types

import pytest

from firstbad.trials.supervisor.job import INSIDE

STUB = """
class _CudaStreamBase:
    cuda_stream: int
    def priority_range(self, exact: bool = False) -> None: ...
def _cuda_setStream() -> None: ...
"""

DISPATCH = """
def _dispatch(op, said, where):
    return op(said)
"""


@pytest.fixture
def judge(monkeypatch, tmp_path):
    """Runs a line of the program beside some code of the emulation, and returns the gap."""
    (tmp_path / "_C").mkdir()
    (tmp_path / "_C" / "__init__.pyi").write_text(STUB)
    torch = types.ModuleType("torch")
    torch.__file__, torch._C = str(tmp_path / "__init__.py"), types.ModuleType("torch._C")
    torch.Tensor = type("Tensor", (), {"own": lambda self: None})
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.syspath_prepend(INSIDE)
    from _firstbad.virtual import faults, steps, stubs

    def run(source, path, names):
        source = textwrap.dedent(source)
        monkeypatch.setitem(linecache.cache, path, (0, None, source.splitlines(True), path))
        exec(compile(source, path, "exec"), names)

    def judge(ours, line="f()", is_caught=False):
        stubs._text.cache_clear()
        steps._nodes.cache_clear()
        names = {"torch": torch, "real": int, "gpu": torch.Tensor()}
        of_torch = {"__name__": "torch._ops"}
        run("def fail(said): raise RuntimeError(said)", "/torch/_ops.py", of_torch)
        names["fail"] = of_torch["fail"]
        run(DISPATCH, f"{steps.EMULATION}dispatch.py", names)
        run(ours, f"{steps.EMULATION}planted.py", names)
        with pytest.raises(Exception) as raised:
            run(line, "/work/program.py", names)
        return faults.fault_in(raised.value, steps.steps_of(raised.value), is_caught)

    return judge


@pytest.mark.parametrize(
    "body",
    [
        "{}['label']",
        "assert real is None",
        "raise RuntimeError(f'{real.no_such_name}')",
        "raise RuntimeError(\n        int('in the message'),\n    )",
        "real(\n        int('in an argument'),\n    )",
        "real('1') + None",
        "try: {}['label']\n    except KeyError: raise",
        "fail('in torch, at work of our own')",
        "_dispatch(fail, 'in an operator, at work of our own', 0)",
        "f()",
    ],
)
def test_an_error_of_our_own_work_is_a_fault(judge, body):
    assert judge(f"def f():\n    {body}").startswith("the emulation failed in planted.py:")


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("raise RuntimeError('as on CUDA')", "f()"),
        ("raise RuntimeError(\n        'on several lines',\n    )", "f()"),
        ("try: fail('on the cpu')\n    except RuntimeError as error: raise error", "f()"),
        ("real('x')", "f()"),
        ("return str(real(\n        'x',\n    ))", "f()"),
        ("int(*args)", "f('x')"),
        ("sorted(args, key=args[0])", "f(lambda one: 1 / 0)"),
        ("bytearray(1 << 62)", "f()"),
        ("return str(args).upper()", "def deeper(): f(), deeper()\ndeeper()"),
        ("pass", "_dispatch(fail, 'mat1 and mat2 shapes cannot be multiplied', 0)"),
        ("pass", "_dispatch(fail, \"addmm_impl_cpu_ not implemented for 'Half'\", -1)"),
        ("pass", "assert 0, '<_firstbad.virtual.Stream> is not the current one'"),
    ],
)
def test_what_cuda_would_raise_too_is_evidence(judge, body, line):
    assert judge(f"def f(*args):\n    {body}", line) is None


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("_dispatch(fail, \"histogram not implemented for 'Int'\", 0)", "CPU's kernel"),
        ("_dispatch(fail, 'MKL FFT error', 1)", "CPU's kernel"),
        ("fail('Expected device cpu, but got cpu:1')", "saw through"),
        ("fail('no rule for mode <_firstbad.virtual.ops.dispatch._Mode>')", "saw through"),
        ("fail(f'an uninitialized parameter in {gpu.pin.__func__}')", "saw through"),
        ("Stream().cuda_stream", "lacks"),
        ("Stream(exact=True)", "lacks"),
        ("one = Stream()\none.wait(1, 2)", "lacks"),
        ("[gpu][0].pin(exact=True)", "lacks"),
        ("torch._C._cuda_setStream()", "lacks"),
        ("Stream().no_such_name", None),
        ("Stream(no_such_keyword=True)", None),
        ("gpu.cuda_stream", None),
        ("gpu.own(exact=True)", None),
        ("def pin(): pass\npin(exact=True)", None),
        ("torch._C._cuda_removed_long_ago()", None),
    ],
)
def test_an_error_in_the_callers_frame_may_betray_the_emulation(judge, line, said):
    ours = """
        class Stream:
            def __init__(self): pass
            def wait(self): pass
        def pin(tensor): pass
        torch.Tensor.pin = pin
    """
    found = judge(ours, line)
    assert said in found if said else found is None


def test_a_library_may_ask_whether_this_build_has_a_binding(judge):
    assert judge("", "torch._C._cuda_setStream", is_caught=True) is None
