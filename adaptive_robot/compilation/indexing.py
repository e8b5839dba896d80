"""Removes the check for negative array indices from this package's code, saving 20% of a search.

Other compilable code, such as a custom domain, keeps Python's meaning of ``array[-1]``.
"""

from __future__ import annotations

from typing import Any

from numba.core import compiler, ir, types
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.typed_passes import NopythonTypeInference


@register_pass(mutates_CFG=False, analysis_only=False)
class _UnsignedIndexPass(FunctionPass):
    """Retypes array indices as unsigned, because Numba applies wraparound only to signed ones."""

    _name = "adaptive_robot_unsigned_indices"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        for call, signature in list(state.calltypes.items()):
            is_indexing = isinstance(call, ir.SetItem) or getattr(call, "op", None) == "getitem"
            if is_indexing and isinstance(signature.args[0], types.Array):
                array_type, index_type, *value_types = signature.args
                argument_types = array_type, _to_unsigned(index_type), *value_types
                del state.calltypes[call]  # The mapping rejects assignment to an existing key.
                state.calltypes[call] = signature.replace(args=argument_types)
        return True


def _to_unsigned(index_type: Any) -> Any:
    if isinstance(index_type, types.BaseTuple):
        return types.BaseTuple.from_types([_to_unsigned(item_type) for item_type in index_type])
    return types.uintp if isinstance(index_type, types.Integer) else index_type


class UnsignedIndexCompiler(compiler.CompilerBase):
    """A Numba compiler for code in which no computed array index is negative."""

    def define_pipelines(self) -> list[Any]:
        """Return the default nopython pipeline, with indices retyped after type inference."""
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.add_pass_after(_UnsignedIndexPass, NopythonTypeInference)
        pipeline.finalize()
        return [pipeline]
