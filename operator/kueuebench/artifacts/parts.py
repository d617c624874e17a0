"""The format of a part file, which holds a few seconds of a table while its run goes on.

It is a compressed Arrow stream. For so few rows, Parquet takes seven times as long to write and ten times to read.
"""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

SUFFIX = ".arrows.zst"


def dump(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, "zstd") as packed, pa.ipc.new_stream(packed, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def merge(schema: pa.Schema, small: Iterable[pa.RecordBatch], rows: int) -> bytes:
    """One part, in batches of about that many rows. A batch costs the same to read however few it has."""
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, "zstd") as packed, pa.ipc.new_stream(packed, schema) as writer:
        held: list[pa.RecordBatch] = []
        for batch in small:
            held.append(batch)
            if sum(map(len, held)) >= rows:
                writer.write_table(pa.Table.from_batches(held).combine_chunks())
                held = []
        if held:
            writer.write_table(pa.Table.from_batches(held).combine_chunks())
    return sink.getvalue().to_pybytes()


def batches(name: str, data: bytes) -> Iterator[pa.RecordBatch]:
    """A run that the first release began has parts in Parquet, with no suffix."""
    if name.endswith(SUFFIX):
        return iter(pa.ipc.open_stream(pa.CompressedInputStream(pa.BufferReader(data), "zstd")))
    return pq.ParquetFile(pa.BufferReader(data)).iter_batches(use_threads=False)
