"""Checks the ONNX model on standard input and runs it with ONNX Runtime.

usage: run.py ROWS-FILE

The file holds the input as raw float32. The first output is written the same way.
"""
import sys

import numpy
import onnx
import onnxruntime

model = sys.stdin.buffer.read()
onnx.checker.check_model(model, full_check=True)
session = onnxruntime.InferenceSession(model)
x = session.get_inputs()[0]
rows = numpy.fromfile(sys.argv[1], "<f4").reshape(-1, x.shape[1])
sys.stdout.buffer.write(session.run(None, {x.name: rows})[0].astype("<f4").tobytes())
