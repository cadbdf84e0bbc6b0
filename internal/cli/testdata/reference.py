"""Checks flowsieve against scikit-learn and ONNX Runtime.

usage: reference.py INPUT.csv SCORES.csv EVAL.json [MODEL.onnx]
"""
import csv
import json
import sys

import numpy
import onnx
import onnxruntime
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

rows, scored = (list(csv.DictReader(open(path))) for path in sys.argv[1:3])
measured = json.load(open(sys.argv[3]))
scores = numpy.array([row["score"] for row in scored], numpy.float32)
alerts, classes = [int(row["alert"]) for row in scored], [row["class"] for row in scored]

actual, predicted = [row["label"] for row in rows], classes
attacks = numpy.array(actual) != "benign"
if measured["method"] == "autoencoder":
    actual, predicted = attacks, numpy.array(alerts) == 1
fpr, recall, _ = metrics.roc_curve(attacks, scores, drop_intermediate=False)
for name, want in {
    "accuracy": metrics.accuracy_score(actual, predicted),
    "macro_f1": metrics.f1_score(actual, predicted, average="macro"),
    "mcc": metrics.matthews_corrcoef(actual, predicted),
    "auroc": metrics.roc_auc_score(attacks, scores),
    "average_precision": metrics.average_precision_score(attacks, scores),
}.items():
    assert_allclose(measured[name], want, atol=1e-12, err_msg=name)
for point in measured["recall_at_fpr"]:
    assert_allclose(point["recall"], recall[fpr <= point["fpr"]].max(), atol=1e-12)

for path in sys.argv[4:]:
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    columns = session.get_modelmeta().custom_metadata_map
    cell = {"numbers": lambda text: float(text or "nan"), "categories": str}
    kind = {"numbers": numpy.float32, "categories": object}
    feed = {x.name: numpy.array([[cell[x.name](row[c]) for c in json.loads(columns[x.name])] for row in rows], kind[x.name])
            for x in session.get_inputs()}
    score, alert, name = session.run(["score", "alert", "class"], feed)
    assert_allclose(score, scores, rtol=1e-3, atol=1e-3)
    assert_array_equal(alert, alerts)
    assert_array_equal(name, classes)
