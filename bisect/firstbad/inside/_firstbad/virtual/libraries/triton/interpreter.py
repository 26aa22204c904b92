"""Run a kernel's Python in triton's interpreter, with the meaning that its compiler gives it.

Left to itself, the interpreter takes `a and b` of two masks for `b`, and counts loops in Python's
integers, whose division rounds another way.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import itertools
import sys
import types
from typing import Any, Callable, Iterator

from . import numbers
from .numbers import BUILDER, Unsupported, interpreter, np, tl

_JIT = sys.modules["triton"].JITFunction
_LIBDEVICE = "triton.language.extra.libdevice"
"""Has only signatures, for which the compiler takes CUDA's functions."""
_TRITONS_OWN = ("triton.language.core", "triton.language.semantic", "triton.runtime.interpreter")
_DECLARED = {
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{name: name for name in ("fp16", "bf16", "fp32", "fp64")},
}


def run(kernel: Any, arguments: dict[str, Any], grid: tuple[int, ...], storages: Any) -> None:
    with _language_interpreted(), np.errstate(all="ignore"):
        numbers.begin_launch(storages)
        given = {one.name: _argument(one, arguments[one.name]) for one in kernel.params}
        function = _function(kernel)
        BUILDER.set_grid_dim(*grid)
        for place in itertools.product(*map(range, grid)):
            BUILDER.set_grid_idx(*place)
            function(**given)


@contextlib.contextmanager
def _language_interpreted() -> Iterator[None]:
    """The interpreter alters `triton.language`, which the front end needs as it was."""
    classes = [one for one in vars(tl.core).values() if isinstance(one, type)]
    before = [(one, dict(vars(one))) for one in (tl, tl.core, tl.math, _JIT, *classes)]
    try:
        for module in (tl, tl.core):
            interpreter._patch_lang(types.SimpleNamespace(__globals__={"tl": module}))
        _JIT.__call__ = lambda kernel, *args, **kwargs: _function(kernel)(*args, **kwargs)
        tl.range = tl.core.range = _range
        tl.tensor.__index__ = lambda tensor: int(tensor.handle.data.item())
        tl.tensor.__bool__ = _truth
        yield
    finally:
        _rewritten.cache_clear()
        for owner, members in before:
            for name, now in list(vars(owner).items()):
                if name not in members:
                    delattr(owner, name)
                elif now is not members[name]:
                    setattr(owner, name, members[name])


def _truth(tensor: Any) -> bool:
    """A kernel asks for a scalar's value. Triton's own code asks whether there is a tensor."""
    if sys._getframe(1).f_globals.get("__name__") in _TRITONS_OWN:
        return True
    return bool(tensor.handle.data.item())


def _argument(parameter: Any, value: Any) -> Any:
    if parameter.is_constexpr:
        return _plain(value)
    declared = _DECLARED.get(getattr(parameter, "annotation_type", ""))
    if declared and isinstance(value, (int, float)):
        return numbers.scalar(value, tl.dtype(declared))
    return _passed(value)


def _passed(value: Any) -> Any:
    if isinstance(value, tuple):
        made = map(_passed, value)
        return type(value)(*made) if hasattr(value, "_fields") else tuple(made)
    if isinstance(value, (bool, float)):
        return numbers.scalar(value, tl.int1 if isinstance(value, bool) else tl.float32)
    return interpreter._implicit_cvt(value)


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value


def _function(kernel: Any) -> Any:
    return _rewritten(kernel.fn, kernel.src)


@functools.lru_cache(maxsize=None)
def _rewritten(original: Any, source: str) -> Any:
    """Give it a copy of its globals, so that the program's own stay as they are."""
    closure = zip(original.__code__.co_freevars, original.__closure__ or ())
    names = {**original.__globals__, **{name: cell.cell_contents for name, cell in closure}}
    names.update((helper.__name__, helper) for helper in (_assigned, _callee, _joined))
    made: dict[str, Any] = {}
    exec(_code(source, original.__code__.co_filename), names, made)
    (function,) = made.values()
    function.__defaults__ = original.__defaults__
    function.__kwdefaults__ = original.__kwdefaults__
    return function


@functools.lru_cache(maxsize=None)
def _code(source: str, file: str) -> Any:
    tree = ast.fix_missing_locations(_AsCompiled().visit(ast.parse(source)))
    return compile(tree, file, "exec")


def _call(helper: Callable[..., Any], *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(helper.__name__, ast.Load()), list(arguments), [])


class _AsCompiled(ast.NodeTransformer):
    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        """Python's own looks for methods that are not here, which would count as a gap."""
        return node

    def visit_arguments(self, node: ast.arguments) -> ast.AST:
        for one in (*node.args, *node.kwonlyargs):
            one.annotation = None
        node.defaults, node.kw_defaults = [], [None] * len(node.kwonlyargs)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.value, ast.Tuple) and isinstance(node.targets[0], ast.Tuple):
            node.value.elts = [_call(_assigned, part) for part in node.value.elts]
        node.value = _call(_assigned, node.value)
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        """Kernels are compiled without these, unless they are being debugged."""
        return ast.Pass()

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = _call(_callee, node.func)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        nothing = ast.arguments([], [], None, [], [], None, [])
        parts = (ast.Lambda(nothing, part) for part in node.values)
        return _call(_joined, ast.Constant(isinstance(node.op, ast.And)), *parts)


def _assigned(value: Any) -> Any:
    """A number that is assigned becomes a tensor of 32 bits, if it fits."""
    return tl.core.to_tensor(value) if isinstance(_plain(value), (int, float)) else value


def _joined(is_and: bool, *parts: Callable[[], Any]) -> Any:
    """Evaluate `and` or `or`. Only a constant cuts it short."""
    masks = []
    for part in parts:
        value = part()
        if isinstance(value, tl.tensor):
            masks.append(value if value.dtype == tl.int1 else value != 0)
        elif bool(value) != is_and:
            return value
    if not masks:
        return value
    return functools.reduce(lambda one, other: one & other if is_and else one | other, masks)


def _callee(function: Any) -> Any:
    if function is range:
        return _range
    if function is min or function is max:
        return functools.partial(_extreme, function)
    if not inspect.isfunction(function):
        return function
    if function.__module__ == _LIBDEVICE:
        function = getattr(tl.extra.cuda.libdevice, function.__name__)
    if tl.core.is_builtin(function):  # imported by name, so the interpreter has not bound it
        semantic = getattr(interpreter, "interpreter_semantic", None)
        binding = {"_semantic": semantic} if semantic else {"_builder": BUILDER}
        return functools.partial(function, **binding)
    return function


def _extreme(builtin: Any, /, *values: Any, **options: Any) -> Any:
    if not any(isinstance(value, tl.tensor) for value in values):
        return builtin(*values)
    pairwise = functools.partial(tl.minimum if builtin is min else tl.maximum, **options)
    return functools.reduce(pairwise, values)


def _range(arg1: Any, arg2: Any = None, step: Any = None, *_: Any, **hints: Any) -> Iterator[Any]:
    bounds = (*((0, arg1) if arg2 is None else (arg1, arg2)), 1 if step is None else step)
    if isinstance(step, tl.tensor) and step.handle.data.item() <= 0:
        raise Unsupported("a loop's step is below 1, and is not a constant")
    kind = functools.reduce(lambda one, other: one + other, map(_assigned, bounds)).dtype
    return (numbers.scalar(index, kind) for index in range(*bounds))
