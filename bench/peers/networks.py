"""Times PyTorch and ONNX Runtime on one of flowsieve's networks.

usage: networks.py THREADS SECONDS NETWORK TRAIN-ROWS SCORE-ROWS

ONNX Runtime is timed both ways that it can use several cores: spreading one
batch over them, and giving each a batch of its own. Training is also
timed on a CUDA GPU, if there is one, with the batch already in its memory.
"""
import io
import json
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import onnxruntime
import torch
from torch import nn
from torch.nn import functional


def autoencoder():
    layers = []
    for inputs, outputs in (80, 29), (29, 21), (21, 29):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(29, 80))


def cnn():
    layers = [nn.Unflatten(1, (1, 76))]
    for channels in 1, 64, 64:
        layers += [nn.ZeroPad1d((2, 3)), nn.Conv1d(channels, 64, 6), nn.ReLU(),
                   nn.BatchNorm1d(64), nn.MaxPool1d(2, ceil_mode=True)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(640, 64), nn.ReLU(), nn.Dropout(0.5),
                         nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2))


class MultiplicativeLSTM(nn.Module):
    steps, channels, units, classes = 4, 8, 64, 5

    def __init__(self):
        super().__init__()
        self.from_input = nn.Linear(self.channels, 5 * self.units)
        self.mix = nn.Linear(self.units, self.units, bias=False)
        self.from_mixed = nn.Linear(self.units, 4 * self.units, bias=False)
        self.classify = nn.Linear(self.units, self.classes)

    def forward(self, rows):
        hidden = cell = rows.new_zeros(len(rows), self.units)
        for step in self.from_input(rows.view(-1, self.steps, self.channels)).unbind(1):
            mixed = step[:, :self.units] * self.mix(hidden)
            keep, forget, show, candidate = (step[:, self.units:] + self.from_mixed(mixed)).chunk(4, 1)
            cell = forget.sigmoid() * cell + keep.sigmoid() * candidate.tanh()
            hidden = show.sigmoid() * cell.tanh()
        return self.classify(hidden)


NETWORKS = {"autoencoder": (autoencoder, 80), "cnn": (cnn, 76), "mlstm": (MultiplicativeLSTM, 32)}


def calls_per_second(call, seconds, synchronize=lambda: None):
    for _ in range(5):
        call()
    synchronize()
    calls, start = 0, time.perf_counter()
    while time.perf_counter() - start < seconds:
        call()
        calls += 1
    synchronize()
    return calls / (time.perf_counter() - start)


def training_step(model, rows, reconstructs):
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    loss, target = functional.cross_entropy, torch.arange(len(rows), device=rows.device) % 2
    if reconstructs:
        loss, target = functional.mse_loss, rows

    def step():
        optimiser.zero_grad()
        loss(model(rows), target).backward()
        optimiser.step()

    return step


def runtime_call(model, rows, threads):
    graph = io.BytesIO()
    torch.onnx.export(model, rows, graph, input_names=["rows"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session, feed = onnxruntime.InferenceSession(graph.getvalue(), options), {"rows": rows.numpy()}
    return lambda: session.run(None, feed)


def timings(threads, seconds, name, train_rows, score_rows):
    build, width = NETWORKS[name]
    model = build()
    step = training_step(model, torch.randn(train_rows, width), name == "autoencoder")
    yield "training", "PyTorch", train_rows * calls_per_second(step, seconds)
    if torch.cuda.is_available():
        step = training_step(build().cuda(), torch.randn(train_rows, width).cuda(), name == "autoencoder")
        yield "training", "PyTorch on the GPU", train_rows * calls_per_second(step, seconds, torch.cuda.synchronize)

    model.eval()
    rows = torch.randn(score_rows, width)
    with torch.no_grad():
        yield "scoring", "PyTorch", score_rows * calls_per_second(lambda: model(rows), seconds)
    yield "scoring", "ONNX Runtime", score_rows * calls_per_second(runtime_call(model, rows, threads), seconds)
    if threads > 1:
        calls = [runtime_call(model, rows, 1) for _ in range(threads)]
        with ThreadPoolExecutor(threads) as pool:
            rates = pool.map(calls_per_second, calls, [seconds] * threads)
            yield "scoring", "ONNX Runtime, a batch per thread", score_rows * sum(rates)


def main(threads, seconds, name, train_rows, score_rows):
    warnings.simplefilter("ignore")
    torch.set_num_threads(int(threads))
    results = timings(int(threads), float(seconds), name, int(train_rows), int(score_rows))
    json.dump([{"task": f"{name} {work}", "tool": tool, "rate": rate} for work, tool, rate in results], sys.stdout)


main(*sys.argv[1:])
