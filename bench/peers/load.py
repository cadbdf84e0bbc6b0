"""Times Polars reading a file, the least that a tool in Python must do.

usage: load.py THREADS csv|zeek FILE TASK...
"""
import json
import os
import sys
import time

threads, kind, path, *tasks = sys.argv[1:]
os.environ["POLARS_MAX_THREADS"] = threads
import polars  # noqa: E402  (it reads the variable as it loads)

ZEEK = {"separator": "\t", "has_header": False, "comment_prefix": "#", "null_values": "-", "quote_char": None}

start = time.perf_counter()
rows = polars.read_csv(path, infer_schema_length=10_000, **(ZEEK if kind == "zeek" else {})).height
rate = rows / (time.perf_counter() - start)
json.dump([{"task": task, "tool": "Polars, reading only", "rate": rate} for task in tasks], sys.stdout)
