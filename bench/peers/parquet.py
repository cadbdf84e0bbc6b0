"""Times DuckDB on AWS flow logs, or converts them to Parquet.

usage: parquet.py THREADS convert TEXT PARQUET DIRECTORY
       parquet.py THREADS group TASK INPUT
       parquet.py THREADS search TASK INPUT ADDRESS OUTPUT

convert writes all records to one gzip file, and the first SMALL_FILE_COUNT * SMALL_FILE_ROWS to
small files in DIRECTORY. The times exclude starting Python and loading DuckDB.
"""
import json
import os
import sys
import time

import duckdb

SMALL_FILE_COUNT = 200
SMALL_FILE_ROWS = 2500
COLUMNS = {
    "version": "INTEGER", "account_id": "VARCHAR", "interface_id": "VARCHAR", "srcaddr": "VARCHAR", "dstaddr": "VARCHAR",
    "srcport": "INTEGER", "dstport": "INTEGER", "protocol": "INTEGER", "packets": "BIGINT", "bytes": "BIGINT",
    "start": "BIGINT", "end": "BIGINT", "action": "VARCHAR", "log_status": "VARCHAR",
}


def format_source(path: str) -> str:
    if os.path.isdir(path):
        return f"read_parquet('{path}/*.parquet')"
    if path.endswith(".parquet"):
        return f"read_parquet('{path}')"
    return f"read_csv('{path}', delim = ' ', header = true, nullstr = '-', auto_detect = false, columns = {COLUMNS})"


def convert_text(connection: duckdb.DuckDBPyConnection, text: str, parquet: str, directory: str) -> None:
    connection.execute(f"COPY (FROM {format_source(text)}) TO '{parquet}' (COMPRESSION gzip)")
    connection.execute(f"CREATE TABLE head AS FROM '{parquet}' LIMIT {SMALL_FILE_COUNT * SMALL_FILE_ROWS}")
    os.makedirs(directory)
    for index in range(SMALL_FILE_COUNT):
        rows = f"FROM head WHERE rowid >= {index * SMALL_FILE_ROWS} AND rowid < {(index + 1) * SMALL_FILE_ROWS}"
        connection.execute(f"COPY ({rows}) TO '{directory}/{index:03}.parquet' (COMPRESSION gzip)")


def format_query(command: str, source: str, address: str = "", output: str = "") -> str:
    if command == "group":
        return f"""SELECT count(*), sum(byte_count) FROM (
            SELECT sum(bytes) AS byte_count FROM {source} GROUP BY srcaddr, dstaddr, dstport, start // 3600)"""
    return f"COPY (FROM {source} WHERE srcaddr = '{address}' OR dstaddr = '{address}' ORDER BY start) TO '{output}' (FORMAT csv)"


def main(threads: str, command: str, *args: str) -> None:
    connection = duckdb.connect(config={"threads": threads, "autoinstall_known_extensions": False})
    connection.execute("SET enable_progress_bar = false")
    if command == "convert":
        convert_text(connection, *args)
        print("[]")
        return
    task, path, *search_args = args
    start = time.perf_counter()
    connection.execute(format_query(command, format_source(path), *search_args)).fetchall()
    json.dump([{"task": task, "tool": "DuckDB", "rate": 1 / (time.perf_counter() - start)}], sys.stdout)


main(*sys.argv[1:])
