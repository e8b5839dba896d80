"""Extends Numba to call compilable functions and methods, and to link them into one kernel."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import Any

from numba.core import compiler, errors, types
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, Signature, infer_global
from numba.extending import lower_builtin

from adaptive_robot.compilation.decorators import is_inlined
from adaptive_robot.compilation.indexing import UnsignedIndexCompiler
from adaptive_robot.errors import InputError


class _LinkOnlyLibrary(JITCodeLibrary):
    """Code that is only linked into a kernel, where it is optimised once with the rest.

    Numba's ``register_jitable`` optimises and assembles a function again at each level of the call
    graph, which doubles the compilation time.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _OutOfLineLibrary(_LinkOnlyLibrary):
    """Code that is optimised for size. That is 10% faster, as its loops are too short to unroll."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
                function.attributes.add("optsize")
                function.attributes.add("noimplicitfloat")  # Disables vectorisation.
        super().add_ir_module(module)


@functools.cache
def _compile_function(function: FunctionType, argument_types: tuple[Any, ...]) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt = False
    flags.error_model = "numpy"
    flags.forceinline = is_inlined(function)
    library_class = _LinkOnlyLibrary if is_inlined(function) else _OutOfLineLibrary
    is_package_code = function.__module__.startswith("adaptive_robot.")
    try:
        return compiler.compile_extra(
            cpu_target.typing_context,
            cpu_target.target_context,
            function,
            argument_types,
            return_type=None,
            flags=flags,
            locals={},
            library=library_class(cpu_target.target_context.codegen(), function.__name__),
            pipeline_class=UnsignedIndexCompiler if is_package_code else compiler.Compiler,
        )
    except (errors.NumbaError, errors.UnsupportedBytecodeError) as error:
        # Numba would wrap a NumbaError once for each caller, which obscures the cause.
        raise _to_input_error(function, error) from error


def _to_input_error(function: FunctionType, error: Exception) -> InputError:
    """Return an error with the first cause in Numba's ``error``, and its line in ``function``."""
    code, location = function.__code__, getattr(error, "loc", None)
    line_number = code.co_firstlineno
    if location and location.filename == code.co_filename:
        line_number = location.line
    message_lines = (line.strip() for line in str(error).splitlines())
    causes = [line for line in message_lines if line and not line.startswith("Failed in")]
    cause = " ".join(causes[:2]) if causes[0].endswith(":") else causes[0]
    return InputError(
        f"{function.__qualname__} cannot be compiled: {cause} (@compilable code may use numbers, "
        "arrays, tuples and other @compilable code, and must neither allocate nor use :=)",
        file=code.co_filename,
        line=line_number,
    )


@functools.cache
def register_function(function: FunctionType) -> type:
    """Register the typing and lowering of calls to ``function``, and return its typing template.

    A method gets its receiver as its first argument. Keyword arguments are not supported.
    """

    class CallTemplate(AbstractTemplate):
        key = function
        this = None  # Numba sets the receiver's type here for a bound method.

        def generic(self, argument_types: Any, keyword_types: Any) -> Any:
            if keyword_types:
                return None
            receiver_types = () if self.this is None else (self.this,)
            non_literal_types = tuple(map(types.unliteral, argument_types))
            result = _compile_function(function, receiver_types + non_literal_types)
            return Signature(result.signature.return_type, non_literal_types, self.this)

    @lower_builtin(function, types.VarArg(types.Any))
    def lower_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = _compile_function(function, signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, arguments)

    infer_global(function, types.Function(CallTemplate))
    return CallTemplate
