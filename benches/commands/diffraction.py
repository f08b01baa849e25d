"""pyFAI integrates one detector image over its rings, on the first OpenCL device."""

import numpy
from pyFAI.detectors import Detector
from pyFAI.integrator.azimuthal import AzimuthalIntegrator
from pyFAI.method_registry import IntegrationMethod

SHAPE = (256, 256)

detector = Detector(pixel1=1e-4, pixel2=1e-4, max_shape=SHAPE)
integrator = AzimuthalIntegrator(dist=0.1, detector=detector, wavelength=1e-10)
image = numpy.random.default_rng(0).poisson(100, SHAPE).astype(numpy.int32)
[method] = IntegrationMethod.select_method(1, "bbox", "csr", "opencl", target=(0, 0))
result = integrator.integrate1d(image, 100, method=method, unit="2th_deg")

# pyFAI falls back on the processor where OpenCL fails, and then has no such engine.
print("device", integrator.engines[method].engine.ctx.devices[0].name)
print(f"checksum {result.intensity.sum():.1f}")
