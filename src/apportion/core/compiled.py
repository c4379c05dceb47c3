"""The one way this package compiles a kernel."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import lower_builtin, type_callable

from apportion.core.notices import COMPILE_NOTICE
from apportion.core.threads import at_fork

Function = TypeVar("Function", bound=Callable[..., Any])

# A child that was forked while another thread compiled would wait for that thread for ever.
at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and cache on disk where a folder is writable."""
    return _compile(function)


def reordering_kernel(function: Function) -> Function:
    """A kernel whose floating-point sums may be reordered, so that they use SIMD."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def lean_kernel(function: Function) -> Function:
    """A kernel that creates no array, and so need not count references to each slice it takes."""
    return _compile(function, _nrt=False)


def prefetch(array: Any, index: Any) -> None:
    """In a kernel, have the cache fetch an entry that will be written soon. Any index is safe."""


type_callable(prefetch)(lambda context: lambda array, index: numba.void)


@lower_builtin(prefetch, numba.types.Array, numba.uint64)
def _emit_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    address = builder.bitcast(builder.gep(data, arguments[1:]), ir.IntType(8).as_pointer())
    flags = [ir.IntType(32)(flag) for flag in (1, 3, 1)]  # to write, into all caches, as data
    kind = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *flags)])
    function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
    builder.call(function, [address, *flags])
    return context.get_dummy_value()


class _OptionalCache(FunctionCache):
    """A full disk costs the next process a compilation, and this one nothing."""

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


class _Announcer(event.Listener):
    """Numba calls it for each function that no cache holds, other libraries' included."""

    def on_start(self, compilation: Any) -> None:
        compiled = compilation.data["dispatcher"]
        if str(compiled.py_func.__module__).startswith("apportion."):
            COMPILE_NOTICE.give(kept=isinstance(compiled._cache, _OptionalCache))

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def _compile(function: Function, **options: Any) -> Function:
    if numba.config.DISABLE_JIT:
        return np.errstate(all="ignore")(function)  # as silent about overflow as compiled code
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # nowhere to write: compile in each process
        compiled._cache = _OptionalCache(function)
    return cast(Function, compiled)
