"""The format of a part file, which holds a few seconds of a table while its run goes on.

It is a compressed Arrow stream. For so few rows, Parquet takes seven times as long to write and ten times to read.
"""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

SUFFIX = ".arrows.zst"


def dump(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, "zstd") as packed, pa.ipc.new_stream(packed, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def batches(name: str, data: bytes) -> Iterator[pa.RecordBatch]:
    """A run that the first release began has parts in Parquet, with no suffix."""
    if name.endswith(SUFFIX):
        return iter(pa.ipc.open_stream(pa.CompressedInputStream(pa.BufferReader(data), "zstd")))
    return pq.ParquetFile(pa.BufferReader(data)).iter_batches(use_threads=False)
