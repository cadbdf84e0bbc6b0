"""Times DuckDB writing a search of a flow history to CSV.

usage: history.py THREADS HISTORY SUBJECT OUTPUT TASK...

SUBJECT is an address, whose flows are written in time order, or "groups", for the
20 servers and ports with the most bytes. The one timing is reported for each TASK.
It excludes starting Python and loading DuckDB.
"""
import json
import os
import sys
import time

import duckdb


def main(threads, history, subject, output, *tasks):
    connection = duckdb.connect(config={"threads": threads, "autoinstall_known_extensions": False, "temp_directory": output + ".tmp"})
    files = f"read_parquet('{history}/*/*.parquet', hive_partitioning = false)"
    query = f"""SELECT * EXCLUDE (traits, side, src_scope, dst_scope) FROM {files}
                WHERE src = '{subject}' OR dst = '{subject}' ORDER BY start"""
    if subject == "groups":
        query = f"""SELECT dst, dport, count(*), sum(packets), sum(bytes) AS total, min(start), max("end") FROM {files}
                    GROUP BY dst, dport ORDER BY total DESC LIMIT 20"""
    start, cpu_start = time.perf_counter(), time.process_time()
    [(row_count,)] = connection.execute(f"COPY ({query}) TO '{output}' (FORMAT csv)").fetchall()
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    os.remove(output)
    timings = [{"task": task, "tool": "DuckDB", "rate": 1 / seconds, "outcome": f"{row_count} rows"} for task in tasks]
    json.dump([*timings, {"task": tasks[0] + ", CPU", "tool": "DuckDB", "rate": 1 / cpu_seconds}], sys.stdout)


main(*sys.argv[1:])
