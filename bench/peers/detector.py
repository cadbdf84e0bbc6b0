"""Times an isolation forest, the usual label-free detector, on log-scaled rows.

usage: detector.py THREADS SECONDS NAME VALUES-FILE LABELS-FILE TRAIN-ROWS

The first TRAIN-ROWS rows are the baseline and the rest are scored. Label 0 is benign.
"""
import json
import sys
import time

import numpy
from joblib import parallel_config
from sklearn.ensemble import IsolationForest


def scaled(rows):
    rows = numpy.nan_to_num(rows)
    return numpy.sign(rows) * numpy.log1p(numpy.abs(rows))


def main(threads, seconds, name, values_path, labels_path, train_rows):
    labels = numpy.fromfile(labels_path, "<i4")
    baseline, rows = numpy.split(numpy.fromfile(values_path, "<f4").reshape(len(labels), -1), [int(train_rows)])
    attack = labels[len(baseline):] > 0
    forest = IsolationForest(random_state=1).fit(scaled(baseline))

    scored, start = 0, time.perf_counter()
    with parallel_config("threading", n_jobs=int(threads)):
        while scored == 0 or time.perf_counter() - start < float(seconds):
            scores = -forest.score_samples(scaled(rows))
            scored += len(scores)
    rate = scored / (time.perf_counter() - start)

    found = (scores[attack] > numpy.quantile(scores[~attack], 0.999, method="higher")).mean()
    json.dump([{"task": f"{name} scoring", "tool": "scikit-learn", "rate": rate,
                "outcome": f"{found:.1%} of attacks rank above the top 0.1% of benign rows"}], sys.stdout)


main(*sys.argv[1:])
