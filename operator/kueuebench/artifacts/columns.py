"""Python values to Arrow columns and back. A column has few distinct strings or lists, so each is converted once."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, repeat
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kueuebench.api.log import PodSet

_REQUESTS = pa.list_(pa.struct([("resource", pa.string()), ("amount", pa.int64())]))
_POD_SET = pa.struct([("name", pa.string()), ("pods", pa.int32()), ("requests", _REQUESTS)])
POD_SETS = pa.list_(_POD_SET)


def array(given: Sequence[Any], kind: pa.DataType) -> Any:
    """Whatever is nested must be made of tuples."""
    if not pa.types.is_nested(kind):
        return pa.array(given, kind)
    places = {value: place for place, value in enumerate(dict.fromkeys(given))}
    return pa.array(list(places), kind).take(pa.array(map(places.get, given), pa.int32(), size=len(given)))


def _fingerprints(column: Any) -> Any:
    """A string for each value, which is the same only for equal values."""
    compute: Any = pc
    if pa.types.is_struct(column.type):
        return compute.binary_join_element_wise(*map(_fingerprints, column.flatten()), ",")
    if pa.types.is_list(column.type):
        lists = pa.ListArray.from_arrays(column.offsets, _fingerprints(column.values))
        column = compute.if_else(column.is_valid(), compute.binary_join(lists, ";"), None)
    return column.dictionary_encode(null_encoding="encode").indices.cast(pa.string())


def _tuples(lists: Any) -> list[Any]:
    entries: Iterator[Any] = zip(*map(values, lists.flatten().flatten()), strict=True)
    if lists.type.value_type == _POD_SET:
        entries = map(PodSet._make, entries)
    return [None if size is None else tuple(islice(entries, size)) for size in lists.value_lengths().to_pylist()]


def values(column: Any) -> Iterable[Any]:
    """Times come as microseconds, and lists and maps as tuples of tuples. Equal strings or tuples are one object."""
    kind = column.type
    if column.null_count == len(column):
        return repeat(None, len(column))
    if pa.types.is_timestamp(kind):
        return list(column.cast(pa.int64()).to_pylist())
    if pa.types.is_map(kind):
        return values(column.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    if pa.types.is_string(kind):
        encoded = column.dictionary_encode(null_encoding="encode")
        distinct = encoded.dictionary.to_pylist()
    elif pa.types.is_list(kind):
        fingerprints = _fingerprints(column)
        encoded = fingerprints.dictionary_encode()
        distinct = _tuples(column.take(pc.index_in(encoded.dictionary, fingerprints)))
    else:
        return list(column.to_pylist())
    return map(distinct.__getitem__, _integers(encoded.indices))


def _integers(indices: Any) -> memoryview:
    """A view of an int32 column with no nulls, which is many times faster to go through than a copy is to make."""
    return memoryview(indices.buffers()[1]).cast("i")[indices.offset : indices.offset + len(indices)]
