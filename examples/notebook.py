"""Caches PyOpenCL's programs from inside the process, as a notebook would."""

import clstash
import numpy
import pyopencl
import pyopencl.array

clstash.enable()  # before the first OpenCL call

queue = pyopencl.CommandQueue(pyopencl.create_some_context(interactive=False))
source = "kernel void scale(global int *x) { x[get_global_id(0)] *= 3; }"
program = pyopencl.Program(queue.context, source).build()
numbers = pyopencl.array.to_device(queue, numpy.arange(4, dtype=numpy.int32))
program.scale(queue, numbers.shape, None, numbers.data)
print(numbers.get())

for build in clstash.outcomes():
    print(f"{build.name}: {build.outcome}")
print(f"{clstash.stats().hits} hits so far")
clstash.wait()  # only where the machine ends with the process
