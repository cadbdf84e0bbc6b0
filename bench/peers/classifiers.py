"""Times the peers of flowsieve's forest or rbf method.

usage: classifiers.py THREADS SECONDS METHOD VALUES-FILE LABELS-FILE TRAIN-ROWS CATEGORICAL-COLUMNS

The first TRAIN-ROWS rows are for training and the rest for scoring.
"""
import json
import sys
import time
import warnings

import numpy
from lightgbm import LGBMClassifier
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import f1_score
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder
from threadpoolctl import threadpool_limits


class RadialBasisNetwork:
    """The published network, with flowsieve's sample size and number of centres."""
    centre_count, sample_rows = 64, 1 << 15

    def __init__(self, categorical):
        one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=numpy.float32)
        self.encoder = make_column_transformer((one_hot, categorical), remainder=MinMaxScaler())

    def fit(self, rows, labels):
        encoded = self.encoder.fit_transform(rows)
        sample = numpy.random.default_rng(1).choice(encoded, self.sample_rows, replace=False)
        self.centres = KMeans(self.centre_count, n_init=1, random_state=1).fit(sample).cluster_centers_
        self.beta = (2 * self.centre_count) ** 0.5 / float(euclidean_distances(self.centres).max())
        self.output = RidgeClassifier(1e-2).fit(rbf_kernel(encoded, self.centres, self.beta), labels)

    def predict(self, rows):
        return self.output.predict(rbf_kernel(self.encoder.transform(rows), self.centres, self.beta))


def peers(method, threads, categorical):
    if method == "rbf":
        return {"scikit-learn": RadialBasisNetwork(categorical)}
    return {
        "scikit-learn": RandomForestClassifier(n_jobs=threads, random_state=1),
        # With its defaults LightGBM is slower, and diverges on the rarest class.
        "LightGBM": LGBMClassifier(n_estimators=60, learning_rate=0.25, reg_lambda=0.1, max_delta_step=4,
                                   feature_fraction_bynode=0.5, n_jobs=threads, verbose=-1, random_state=1),
    }


def timings(model, rows, labels, train_rows, seconds):
    start = time.perf_counter()
    model.fit(rows[:train_rows], labels[:train_rows])
    training = train_rows / (time.perf_counter() - start)

    predicted, truth = model.predict(rows[train_rows:]), labels[train_rows:]
    outcome = f"accuracy {(predicted == truth).mean():.4f}, macro F1 {f1_score(truth, predicted, average='macro'):.3f}"
    yield "training", training, ""

    scored, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        scored += len(model.predict(rows[train_rows:]))
    yield "scoring", scored / elapsed, outcome


def main(threads, seconds, method, values_path, labels_path, train_rows, categorical):
    warnings.simplefilter("ignore")
    labels = numpy.fromfile(labels_path, "<i4")
    rows = numpy.fromfile(values_path, "<f4").reshape(len(labels), -1)
    categorical = [int(column) for column in categorical.split(",")]
    with threadpool_limits(int(threads)):
        json.dump([{"task": f"{method} {work}", "tool": tool, "rate": rate, "outcome": outcome}
                   for tool, model in peers(method, int(threads), categorical).items()
                   for work, rate, outcome in timings(model, rows, labels, int(train_rows), float(seconds))], sys.stdout)


main(*sys.argv[1:])
