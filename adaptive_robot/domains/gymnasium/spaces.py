"""Numbers the elements of a finite Gymnasium space from 0."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from adaptive_robot.errors import InputError

_MAX_PRINTED_SIZE = 10**15


class SpaceIndexer(Protocol):
    """A bijection between the ``size`` elements of a space and their indices."""

    size: int

    def get_index(self, value: Any) -> int:
        """Return the index of ``value``. Raise ``ValueError`` or ``TypeError`` if it has none."""

    def get_value(self, index: int) -> Any:
        """Return a new element of the space for ``index``."""


def create_indexer(space: Any, description: str, max_size: int) -> SpaceIndexer:
    """Return the indexer of ``space``, whose elements error messages call ``description``.

    Raises:
        InputError: The space is not finite, or has more than ``max_size`` elements.
    """
    from gymnasium import spaces

    def check_size(size: int) -> None:
        if size > max_size:
            count = f"{size:,}" if size < _MAX_PRINTED_SIZE else f"over {_MAX_PRINTED_SIZE:.0e}"
            raise InputError(f"{description} number {count}; the maximum is {max_size:,}")

    def create_array_indexer(low: Any, high: Any) -> SpaceIndexer:
        lows, highs = (np.broadcast_to(limit, space.shape).ravel() for limit in (low, high))
        limits = zip(lows.tolist(), highs.tolist(), strict=True)
        parts = [_RangeIndexer(first, last - first + 1) for first, last in limits]
        # The exact size of an image space would take long to compute.
        sizes = itertools.accumulate((part.size for part in parts), int.__mul__, initial=1)
        check_size(next((size for size in sizes if size >= _MAX_PRINTED_SIZE), 0))
        return _ArrayIndexer(parts, space.shape, space.dtype)

    def create_parts(subspaces: Any) -> list[SpaceIndexer]:
        return [create_indexer(subspace, description, max_size) for subspace in subspaces]

    indexer: SpaceIndexer
    if isinstance(space, spaces.Discrete):
        indexer = _RangeIndexer(int(space.start), int(space.n))
    elif isinstance(space, spaces.MultiDiscrete):
        indexer = create_array_indexer(space.start, space.start + (space.nvec - 1))
    elif isinstance(space, spaces.MultiBinary):
        indexer = create_array_indexer(0, 1)
    elif isinstance(space, spaces.Box) and space.dtype.kind in "biu":
        indexer = create_array_indexer(space.low, space.high)
    elif isinstance(space, spaces.Tuple):
        indexer = _TupleIndexer(create_parts(space.spaces))
    elif isinstance(space, spaces.Dict):
        indexer = _DictIndexer(create_parts(space.spaces.values()), list(space.spaces))
    elif isinstance(space, spaces.OneOf):
        indexer = _UnionIndexer(create_parts(space.spaces))
    else:
        is_box = isinstance(space, spaces.Box)
        space_type = "continuous (a Box)" if is_box else f"a {type(space).__name__}"
        raise InputError(f"{description} are {space_type}, but a policy needs discrete ones")
    check_size(indexer.size)
    return indexer


class _RangeIndexer:
    """Indexes the ``size`` integers from ``start``."""

    def __init__(self, start: int, size: int) -> None:
        self.size = size
        self._start = int(start)

    def get_index(self, value: Any) -> int:
        if type(value) is not int:
            number = np.asarray(value).item()
            if not (isinstance(number, int | float) and float(number).is_integer()):
                raise ValueError(f"{number!r} is not an integer")
            value = int(number)
        if not 0 <= (index := value - self._start) < self.size:
            raise ValueError(
                f"{value} is not between {self._start} and {self._start + self.size - 1}"
            )
        return int(index)

    def get_value(self, index: int) -> Any:
        return self._start + index


class _TupleIndexer:
    """Indexes a Cartesian product in row-major order."""

    def __init__(self, parts: Sequence[SpaceIndexer]) -> None:
        self.size = math.prod(part.size for part in parts)
        self._parts = parts

    def get_index(self, value: Any) -> int:
        if len(value) != len(self._parts):
            raise ValueError(f"{value} does not have {len(self._parts)} components")
        index = 0
        for part, component in zip(self._parts, value, strict=True):
            index = index * part.size + part.get_index(component)
        return index

    def get_value(self, index: int) -> Any:
        components = []
        for part in reversed(self._parts):
            index, remainder = divmod(index, part.size)
            components.append(part.get_value(remainder))
        return tuple(reversed(components))


class _ArrayIndexer(_TupleIndexer):
    """Indexes the integer arrays of one shape."""

    def __init__(self, parts: Sequence[SpaceIndexer], shape: tuple[int, ...], dtype: Any) -> None:
        super().__init__(parts)
        self._shape, self._dtype = shape, dtype

    def get_index(self, value: Any) -> int:
        array = np.asarray(value)
        if array.shape != self._shape and not array.size == len(self._parts) == 1:
            raise ValueError(f"the shape is {array.shape}, and not {self._shape}")
        return super().get_index(array.ravel().tolist())

    def get_value(self, index: int) -> Any:
        return np.array(super().get_value(index), self._dtype).reshape(self._shape)


class _DictIndexer(_TupleIndexer):
    """Indexes the mappings with fixed keys."""

    def __init__(self, parts: Sequence[SpaceIndexer], keys: list[Any]) -> None:
        super().__init__(parts)
        self._keys = keys

    def get_index(self, value: Any) -> int:
        if not (isinstance(value, Mapping) and value.keys() == set(self._keys)):
            raise ValueError(f"{value} is not a mapping with the keys {self._keys}")
        return super().get_index([value[key] for key in self._keys])

    def get_value(self, index: int) -> Any:
        return dict(zip(self._keys, super().get_value(index), strict=True))


class _UnionIndexer:
    """Indexes the pairs of a subspace's index and an element of that subspace."""

    def __init__(self, parts: Sequence[SpaceIndexer]) -> None:
        self._parts = parts
        self._selector = _RangeIndexer(0, len(parts))
        self._offsets = list(itertools.accumulate((part.size for part in parts), initial=0))
        self.size = self._offsets[-1]

    def get_index(self, value: Any) -> int:
        selection, component = value
        part_index = self._selector.get_index(selection)
        return self._offsets[part_index] + self._parts[part_index].get_index(component)

    def get_value(self, index: int) -> Any:
        part_index = bisect.bisect_right(self._offsets, index) - 1
        return part_index, self._parts[part_index].get_value(index - self._offsets[part_index])
