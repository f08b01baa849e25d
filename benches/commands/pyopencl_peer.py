"""Builds and launches a list of programs as host.rs does, through PyOpenCL's cache in ./pyopencl."""

import json
import sys
import time
from pathlib import Path

import numpy
import pyopencl as cl

# PyOpenCL imports this on first use, which is no cost of its cache.
import pyopencl.cache

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
values = (numpy.arange(1 << 14) % 13 / 8).astype(numpy.float32)
scalars = {"i": numpy.int32(64), "f": numpy.float32(1)}


def total(buffer: cl.Buffer) -> float:
    found = numpy.empty_like(values)
    cl.enqueue_copy(queue, found, buffer)
    return float(found.sum(dtype=numpy.float64))


took = checksum = 0.0
for item in json.loads(Path(sys.argv[1]).read_bytes()):
    launch = item["launch"]
    letters = launch["arguments"] if launch else ""
    flags = cl.mem_flags.COPY_HOST_PTR
    buffers = [
        cl.Buffer(context, flags, hostbuf=values) for _ in range(letters.count("b"))
    ]
    sum(map(total, buffers))

    start = time.perf_counter()
    program = cl.Program(context, item["source"])
    program.build(item["options"].split(), cache_dir="pyopencl")
    if launch:
        kernel = cl.Kernel(program, launch["kernel"])
        unused = iter(buffers)
        for index, letter in enumerate(letters):
            kernel.set_arg(index, next(unused) if letter == "b" else scalars[letter])
        for size in launch["globals"]:
            cl.enqueue_nd_range_kernel(queue, kernel, size, launch["local"])
        queue.finish()
    took += time.perf_counter() - start
    checksum += program.num_kernels + sum(map(total, buffers))

print(f"device {context.devices[0].name}\nchecksum {checksum:.2f}\nmillis {took * 1e3}")
