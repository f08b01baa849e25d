"""PyOpenCL with its default settings: arrays, a reduction and a scan."""

import numpy
import pyopencl
import pyopencl.array
from pyopencl.scan import InclusiveScanKernel

context = pyopencl.create_some_context(interactive=False)
queue = pyopencl.CommandQueue(context)
host = numpy.arange(1000, dtype=numpy.int32)
array = pyopencl.array.to_device(queue, host)

doubled = array + array
total = pyopencl.array.sum(doubled).get()
sums = InclusiveScanKernel(context, numpy.int32, "a + b", neutral="0")(doubled).get()
assert total == 2 * host.sum() and (sums == 2 * host.cumsum()).all()
print("device", context.devices[0].name)
print("checksum", total, sums.sum())
