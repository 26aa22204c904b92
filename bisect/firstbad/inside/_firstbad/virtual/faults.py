"""Tell an error that comes of the emulation from one that CUDA would raise too.

CUDA's errors come from a `raise` statement of ours, or out of a call that passes the program's
arguments on to torch. Any other error in our code is our fault. See docs/concepts/gaps.md.
"""

from __future__ import annotations

import ast
import functools
import inspect
import re
import sys
from typing import Any, Iterator

from . import stubs
from .steps import EMULATION, Step

_PASSES_ON = re.compile(r"(?i:_?real)|op$|BASE$|_Base$|Device$")
"""The names of what is torch's own. A call of a parameter, or with `*args`, passes on too."""
_DEEP = 100
"""With fewer frames of ours and torch's at its end, it is the program that recurses."""

_OF_THE_CPU = re.compile(
    r"not implemented for '|(?i:(\b|_)cpu(\b|_)|mkl|onednn|dnnl|nnpack|fbgemm|lapack)|[a-z]CPU"
    r"|could not create a primitive"
)
_BETRAYS = re.compile(
    r"\bcpu:\d|_firstbad\.virtual|\b_Mode\b|already associated to a python object"
    r"|Cannot initialize CUDA|CUDA driver error"
    r"|No available kernel|No viable backend|TorchDispatchMode not yet|hasPrimaryContext"
)
"""A disguised device, a class of ours, and what C++ says of a mode, a driver or attention."""
_A_FUNCTION = re.compile(r"<function (\w+) at 0x")
_OF_A_SIGNATURE = re.compile(
    r"[\w.<>]+\(\) (got an unexpected keyword argument '(\w+)'|takes |missing |got (multiple|some))"
)
_NO_ATTRIBUTE = re.compile(r"(?:module |type object )?'([\w.]+)'.* has no attribute '(\w+)'")
_NO_NAME = re.compile(r"cannot import name '(\w+)' from '([\w.]+)'|No module named '([\w.]+)\.\w+'")
_OF_CUDA = re.compile(r"(?i)cuda|nccl|cudnn|cublas")


def fault_in(error: BaseException, steps: list[Step], is_caught: bool) -> str | None:
    """Say what the emulation lacks, if that is why this error was raised."""
    if not steps or not isinstance(error, Exception) or _is_no_fault(error):
        return None
    start = max((at + 1 for at, step in enumerate(steps) if step.is_foreign), default=0)
    tail = steps[start:]
    said = error.args[0] if error.args and isinstance(error.args[0], str) else ""
    if "maximum recursion depth" in said and len(tail) < _DEEP:  # ctypes gives it another type
        return None
    raised = next((at for at, step in enumerate(tail) if step.is_ours and step.raises), None)
    if own := next(_own_work(tail if raised is None else tail[: raised + 1]), None):
        place = f"{own.file[len(EMULATION) :]}:{own.line}"
        return f"the emulation failed in {place} ({_words(error)})"
    if raised is not None:
        return None
    if _OF_THE_CPU.search(said) and (operator := _on_a_gpu(tail)):
        return f"the CPU's kernel of {operator} ({_words(error)})"
    # torch has tables of its own methods, in which those that we replace are missing.
    names_ours = any(_home_of(_of_tensors(name)) for name in _A_FUNCTION.findall(said))
    if not isinstance(error, AssertionError) and (names_ours or _BETRAYS.search(said)):
        return f"torch saw through the emulation ({_words(error)})"
    if _is_lacking(error, said, steps[-1], is_caught):
        return f"what the emulation lacks ({_words(error)})"
    return None


@functools.lru_cache(maxsize=1024)
def may_tell(said: str) -> bool:
    """Whether these words may show a fault, in an error that has no frame of ours."""
    return bool(_OF_A_SIGNATURE.match(said) or _BETRAYS.search(said) or _A_FUNCTION.search(said))


def _is_no_fault(error: Exception) -> bool:
    """A GPU may fill up at any call, and the host's memory is the machine's affair."""
    return isinstance(error, StopIteration) or type(error).__name__.endswith("MemoryError")


def _own_work(tail: list[Step]) -> Iterator[Step]:
    """List our frames that failed, or called on torch, in work of their own. Innermost first."""
    for step, inner in reversed(list(zip(tail, [*tail[1:], None]))):
        # C++ leaves no frame between an operator's caller and the dispatch mode.
        is_the_last = not (inner and inner.is_ours and inner.frame.f_code.co_name != "_dispatch")
        if step.is_ours and is_the_last and not step.raises and not _passes_on(step):
            yield step


def _passes_on(step: Step) -> bool:
    code = step.frame.f_code
    for call in step.calls:
        names = _names_in(call.func)
        is_a_callback = len(names) == 1 and names[0] in code.co_varnames[: code.co_argcount]
        if is_a_callback or any(isinstance(one, ast.Starred) for one in call.args):
            return True
        if names and _PASSES_ON.match(names[names[0] == "self" and len(names) > 1]):
            return True
    return False


def _names_in(node: ast.expr) -> list[str]:
    """Split `a.b.c`. Of `f().b.c`, the first name is empty."""
    if isinstance(node, ast.Attribute):
        return [*_names_in(node.value), node.attr]
    return [node.id if isinstance(node, ast.Name) else ""]


def _on_a_gpu(tail: list[Step]) -> str | None:
    """Name the operator that failed, unless it ran on the host, as it would beside a real GPU."""
    for step in reversed(tail):
        if step.is_ours and step.frame.f_code.co_name == "_dispatch":
            known = step.frame.f_locals
            return str(known["op"]) if known.get("where", 0) >= 0 else None
    return None


def _is_lacking(error: Exception, said: str, last: Step, is_caught: bool) -> bool:
    """Whether the program asked one of our stand-ins for more than it has."""
    if isinstance(error, TypeError) and (found := _OF_A_SIGNATURE.match(said)):
        files = [_home_of(_callee(call, last, said.partition(".")[0])) for call in last.calls]
        if last.file.endswith("/_firstbad/hooks.py"):
            files = [_home_of(last.frame.f_locals.get("around"))]
        return any(_would_have(file, found[2]) for file in files)
    if isinstance(error, AttributeError) and (found := _NO_ATTRIBUTE.match(said)):
        owner = error.obj if hasattr(error, "obj") else _named(found[1])
        if not is_caught and _is_a_binding(found[1], found[2]):
            return True
        is_of_its_base = last.frame.f_locals.get("self") is owner and is_caught
        return not is_of_its_base and _would_have(_home_of(owner), found[2])
    # Libraries try imports to learn what there is, and a real machine may lack any of it.
    if isinstance(error, ImportError) and not is_caught and (found := _NO_NAME.match(said)):
        module = found[2] or found[3]
        return _is_a_binding(module, found[1]) or bool(_home_of(sys.modules.get(module)))
    return False


def _would_have(home: str, name: str | None) -> bool:
    """Whether what we stand in for may have a name. Only of torch can that be looked up."""
    if not home or (name or "").startswith("__"):
        return False
    return not name or home.startswith("libraries") or stubs.declares(name)


def _is_a_binding(module: str, name: str | None) -> bool:
    """Whether it is one that only a CUDA build of this torch has."""
    is_native = module == "torch._C" or module.startswith("torch._C.")
    return bool(is_native and name and _OF_CUDA.search(name) and stubs.declares(name))


def _callee(call: ast.Call, step: Step, owner: str) -> Any:
    """Look up what a call is of, and run no code for that.

    An expression is taken for a tensor, or for one of the class that the error names.
    """
    first, *rest = _names_in(call.func)
    if not first and rest:
        return _of_tensors(rest[-1]) or inspect.getattr_static(_named(owner), rest[-1], None)
    found = step.frame.f_locals.get(first, step.frame.f_globals.get(first))
    for name in rest:
        found = inspect.getattr_static(found, name, None)
    return found


def _of_tensors(name: str) -> Any:
    return inspect.getattr_static(getattr(sys.modules["torch"], "Tensor", None), name, None)


def _named(name: str) -> Any:
    """Find a module or a class of ours. Before Python 3.10, an error does not hold its object."""
    modules = (one for key, one in list(sys.modules.items()) if key.startswith(__package__))
    return next((vars(one)[name] for one in modules if name in vars(one)), sys.modules.get(name))


def _home_of(thing: Any) -> str:
    """Name the file of the emulation that has a function, a module, a class or an object's."""
    if inspect.ismodule(thing):
        origin = getattr(vars(thing).get("__spec__"), "origin", None)
        files = [vars(thing).get("__file__"), origin]
    elif inspect.isfunction(thing):
        files = [thing.__code__.co_filename]
    else:
        members = vars(thing if inspect.isclass(thing) else type(thing)).values()
        files = [one.__code__.co_filename for one in members if inspect.isfunction(one)]
        if not all(str(file).startswith(EMULATION) for file in files):
            return ""  # another's class, of which we have replaced some methods
    ours = (file for file in files if isinstance(file, str) and file.startswith(EMULATION))
    return next(ours, EMULATION)[len(EMULATION) :]


def _words(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
