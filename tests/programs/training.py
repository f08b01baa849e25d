"""tinygrad trains a small network for three steps, on the first OpenCL device."""

import os

# tinygrad reads this as it is imported.
os.environ["DEV"] = "CL"

import numpy
from tinygrad import Context, Device, Tensor, nn

random = numpy.random.default_rng(0)


def normal(rows: int, columns: int) -> Tensor:
    return Tensor(random.normal(0, 0.3, (rows, columns)).astype(numpy.float32))


inputs, targets = normal(32, 16), normal(32, 4)
hidden, output = normal(16, 32), normal(32, 4)
optimizer = nn.optim.SGD([hidden, output], lr=0.1)

losses = []
with Context(TRAINING=1):
    for _ in range(3):
        optimizer.zero_grad()
        loss = ((inputs @ hidden).relu() @ output - targets).square().mean()
        loss.backward()
        loss.realize(*optimizer.schedule_step())
        losses.append(loss.item())

assert losses[-1] < losses[0]
print("device", Device["CL"].device_name)
print(f"checksum {losses[-1]:.4f}")
