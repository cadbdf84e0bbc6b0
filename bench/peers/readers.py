"""Times Polars loading a file, with the column types inferred beforehand.

usage: readers.py THREADS SECONDS NAME FILE KIND HEADER-LINES RECORDS

KIND is ndjson, parquet, or the separator between cells.
"""
import json
import os
import sys
import time


def main(threads, seconds, name, path, kind, header_lines, records):
    os.environ["POLARS_MAX_THREADS"] = threads
    import polars

    def load(**types):
        if kind == "ndjson":
            return polars.read_ndjson(path, **types)
        if kind == "parquet":
            return polars.read_parquet(path)
        return polars.read_csv(path, separator=kind, has_header=False, skip_rows=int(header_lines),
                               null_values="-", comment_prefix="#", **types)

    schema = load(infer_schema_length=None if kind == "," else 1000).schema
    passes, start = 0, time.perf_counter()
    while passes == 0 or time.perf_counter() - start < float(seconds):
        load(schema=schema)
        passes += 1
    json.dump([{"task": name, "tool": "Polars", "rate": passes * int(records) / (time.perf_counter() - start)}], sys.stdout)


main(*sys.argv[1:])
