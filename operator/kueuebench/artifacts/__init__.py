"""The Parquet store, its formats, and the download server."""
