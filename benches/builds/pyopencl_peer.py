"""One timed build through PyOpenCL's cache, as sample.rs does it: JOB DEVICE CACHE."""

import json
import sys
import time

import numpy
import pyopencl as cl

job = json.load(open(sys.argv[1], encoding="utf-8"))
device = [d for platform in cl.get_platforms() for d in platform.get_devices()][int(sys.argv[2])]
context = cl.Context([device])
queue = cl.CommandQueue(context)
launch = job["launch"]
letters = launch["arguments"] if launch else ""
values = (numpy.arange(1 << 14) % 13 / 8).astype(numpy.float32)
buffers = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values) for _ in range(letters.count("b"))]


def total(buffer):
    cl.enqueue_copy(queue, values, buffer)
    return float(values.sum(dtype=numpy.float64))


for buffer in buffers:
    total(buffer)
# PyOpenCL imports this on first use, which is no cost of its cache.
import pyopencl.cache  # noqa: E402

start = time.perf_counter()
program = cl.Program(context, job["source"]).build(job["options"].split(), cache_dir=sys.argv[3])
if launch:
    kernel = cl.Kernel(program, launch["kernel"])
    unused = iter(buffers)
    for at, letter in enumerate(letters):
        kernel.set_arg(at, next(unused) if letter == "b" else numpy.int32(64) if letter == "i" else numpy.float32(1))
    cl.enqueue_nd_range_kernel(queue, kernel, launch["global"], launch["local"])
    cl.enqueue_copy(queue, values[:1], buffers[0])
millis = (time.perf_counter() - start) * 1e3

peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
print(json.dumps({"millis": millis, "checksum": float(sum(map(total, buffers))), "peak_kib": peak}))
