"""Times scikit-learn's DBSCAN.

usage: dbscan.py THREADS TASK POINTS-FILE WIDTH EPS MIN-POINTS
"""
import json
import sys
import time

import numpy
from sklearn.cluster import DBSCAN
from threadpoolctl import threadpool_limits


def main(threads, task, path, width, eps, min_points):
    points = numpy.fromfile(path, "<f4").reshape(-1, int(width))
    with threadpool_limits(int(threads)):
        start = time.perf_counter()
        labels = DBSCAN(float(eps), min_samples=int(min_points), n_jobs=int(threads)).fit_predict(points)
        rate = len(points) / (time.perf_counter() - start)
    outcome = f"{labels.max() + 1} clusters, {(labels < 0).sum()} noise"
    json.dump([{"task": task, "tool": "scikit-learn", "rate": rate, "outcome": outcome}], sys.stdout)


main(*sys.argv[1:])
