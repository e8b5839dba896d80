"""Extends Numba to pass named tuples by reference, and to call their methods.

By default, Numba flattens a tuple of arrays into about a hundred arguments at every call, which
slows both compilation and execution.
"""

from __future__ import annotations

import hashlib
from typing import Any

from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, lower_getattr_generic, models, register_model

from adaptive_robot.compilation.calls import register_function
from adaptive_robot.compilation.decorators import get_methods


class Reference(types.Type):
    """The Numba type of a pointer to a named tuple of type ``tuple_type``."""

    def __init__(self, tuple_type: Any) -> None:
        self.tuple_type = tuple_type
        # Symbol names include the argument types, and kernels loaded from the cache share symbols
        # of the same name. The type's name must therefore be unique.
        digest = hashlib.sha256(_format_type(tuple_type).encode()).hexdigest()[:12]
        super().__init__(f"&{tuple_type.instance_class.__name__}_{digest}")

    @property
    def key(self) -> Any:
        """The value by which Numba compares and hashes this type."""
        return self.tuple_type


def _format_type(numba_type: Any) -> str:
    """Return the name of ``numba_type``, with the qualified name of each nested named tuple."""
    if not isinstance(numba_type, types.BaseNamedTuple):
        return str(numba_type)
    cls = numba_type.instance_class
    return f"{cls.__module__}.{cls.__qualname__}({', '.join(map(_format_type, numba_type))})"


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: Reference) -> None:
        pointer_type = manager.lookup(reference.tuple_type).get_value_type().as_pointer()
        super().__init__(manager, reference, pointer_type)


def _to_argument_type(numba_type: Any) -> Any:
    return Reference(numba_type) if isinstance(numba_type, types.BaseNamedTuple) else numba_type


def _load_member(builder: Any, pointer: Any, index: int, member_type: Any) -> Any:
    """Emit a load of a tuple's member. A nested named tuple gives its address instead."""
    member_pointer = cgutils.gep_inbounds(builder, pointer, 0, index)
    return member_pointer if isinstance(member_type, Reference) else builder.load(member_pointer)


@intrinsic
def pass_by_reference(_typing_context: Any, arguments: Any) -> Any:
    """Return the tuple ``arguments`` with each named tuple replaced by a reference to it."""
    result_type = types.Tuple([_to_argument_type(numba_type) for numba_type in arguments])

    def generate_code(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        pointer = cgutils.alloca_once_value(builder, values[0])
        members = [
            _load_member(builder, pointer, index, member_type)
            for index, member_type in enumerate(result_type)
        ]
        return context.make_tuple(builder, result_type, members)

    return result_type(arguments), generate_code


@infer_getattr
class _ReferenceAttributeTemplate(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        tuple_type = reference.tuple_type
        if name in tuple_type.fields:
            return _to_argument_type(tuple_type[tuple_type.fields.index(name)])
        method = get_methods(tuple_type.instance_class).get(name)
        return method and types.BoundFunction(register_function(method), reference)


@lower_getattr_generic(Reference)
def _lower_field_access(
    _context: Any, builder: Any, reference: Reference, pointer: Any, name: str
) -> Any:
    index = reference.tuple_type.fields.index(name)
    return _load_member(builder, pointer, index, _to_argument_type(reference.tuple_type[index]))
