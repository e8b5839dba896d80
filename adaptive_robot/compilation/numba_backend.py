"""Creates Numba dispatchers for kernels, and implements the primitives in LLVM IR."""

from __future__ import annotations

import os
import time
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import lower_builtin, type_callable

from adaptive_robot.compilation import primitives
from adaptive_robot.compilation.caching import enable_disk_cache
from adaptive_robot.compilation.calls import register_function
from adaptive_robot.compilation.decorators import (
    compute_fingerprint,
    find_reachable_functions,
    is_compilable,
)
from adaptive_robot.compilation.references import Reference, pass_by_reference

# A process that is forked while another thread compiles would inherit the lock and deadlock.
os.register_at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)


def create_dispatcher(kernel: Any, classes: tuple[type, ...]) -> Any:
    """Return a dispatcher for ``kernel``, whose arguments contain the named tuples ``classes``.

    Its machine code is cached on disk under a fingerprint, so a stale entry is never loaded.
    """
    functions = find_reachable_functions([kernel, *classes])
    for function in filter(is_compilable, functions):
        register_function(function)

    def call_kernel(*arguments: Any) -> Any:
        return kernel(*pass_by_reference(arguments))

    # Numba checks only this file for changes, but its cache key includes the function's name.
    call_kernel.__qualname__ = f"{kernel.__name__}_{compute_fingerprint(functions, classes)}"
    # Compilable code never allocates, and reference counting would cost more than the code itself.
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, _nrt=False)(call_kernel)
    enable_disk_cache(dispatcher)
    return dispatcher


@type_callable(primitives.wrapping_multiply)
@type_callable(primitives.folded_multiply)
def _type_multiplication(_context: Any) -> Any:
    return lambda left, right: types.int64(types.int64, types.int64)


@lower_builtin(primitives.wrapping_multiply, types.int64, types.int64)
def _lower_wrapping_multiply(_context: Any, builder: Any, _signature: Any, words: Any) -> Any:
    return builder.and_(builder.mul(*words), words[0].type(primitives.WORD_MASK))


@lower_builtin(primitives.folded_multiply, types.int64, types.int64)
def _lower_folded_multiply(_context: Any, builder: Any, _signature: Any, words: Any) -> Any:
    word_type = words[0].type
    double_word_type = ir.IntType(2 * word_type.width)
    product = builder.mul(*(builder.zext(word, double_word_type) for word in words))
    high_half = builder.lshr(product, double_word_type(word_type.width))
    folded_product = builder.trunc(builder.xor(product, high_half), word_type)
    return builder.and_(folded_product, word_type(primitives.WORD_MASK))


@type_callable(primitives.count_trailing_zeros)
@type_callable(primitives.count_set_bits)
def _type_bit_counting(_context: Any) -> Any:
    return lambda word: types.int64(types.int64)


@lower_builtin(primitives.count_trailing_zeros, types.int64)
def _lower_count_trailing_zeros(_context: Any, builder: Any, _signature: Any, words: Any) -> Any:
    return builder.cttz(words[0], cgutils.true_bit)


@lower_builtin(primitives.count_set_bits, types.int64)
def _lower_count_set_bits(_context: Any, builder: Any, _signature: Any, words: Any) -> Any:
    return builder.ctpop(words[0])


@type_callable(primitives.get_monotonic_time)
def _type_get_monotonic_time(_context: Any) -> Any:
    return lambda: types.float64


@lower_builtin(primitives.get_monotonic_time)
def _lower_get_monotonic_time(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
    int_type = context.get_value_type(types.int32)
    float_type = context.get_value_type(types.float64)
    timespec = cgutils.alloca_once(builder, context.get_value_type(types.intp), size=2)
    function_type = ir.FunctionType(int_type, [int_type, timespec.type])
    clock_gettime = cgutils.get_or_insert_function(builder.module, function_type, "clock_gettime")
    builder.call(clock_gettime, [int_type(time.CLOCK_MONOTONIC), timespec])
    seconds, nanoseconds = (
        builder.sitofp(builder.load(cgutils.gep(builder, timespec, index)), float_type)
        for index in (0, 1)
    )
    return builder.fadd(seconds, builder.fmul(nanoseconds, float_type(1e-9)))


@type_callable(primitives.copy_arrays)
def _type_copy_arrays(_context: Any) -> Any:
    def infer_return_type(source: Any, target: Any) -> Any:
        array_types = source.tuple_type if isinstance(source, Reference) else [source]
        is_contiguous = all(getattr(member, "layout", None) == "C" for member in array_types)
        return types.none if is_contiguous and source == target else None

    return infer_return_type


@lower_builtin(primitives.copy_arrays, types.Array, types.Array)
def _lower_copy_array(context: Any, builder: Any, signature: Any, arrays: Any) -> Any:
    array_struct = context.make_array(signature.args[0])
    source, target = (array_struct(context, builder, array) for array in arrays)
    cgutils.raw_memcpy(builder, target.data, source.data, target.nitems, target.itemsize)
    return context.get_dummy_value()


@lower_builtin(primitives.copy_arrays, Reference, Reference)
def _lower_copy_array_tuple(context: Any, builder: Any, signature: Any, pointers: Any) -> Any:
    for index, array_type in enumerate(signature.args[0].tuple_type):
        arrays = [
            builder.load(cgutils.gep_inbounds(builder, pointer, 0, index)) for pointer in pointers
        ]
        _lower_copy_array(context, builder, types.none(array_type, array_type), arrays)
    return context.get_dummy_value()
