"""OpenCV's usual first steps on a picture, through OpenCL: grey, shrink, blur, find edges.

CLSTASH_TEST_DEVICE=gpu or cpu chooses the kind of device.
"""

import os
import zlib

import cv2
import numpy

# OpenCV takes only a GPU unless it is told otherwise.
kind = os.environ.get("CLSTASH_TEST_DEVICE", "all")
os.environ["OPENCV_OPENCL_DEVICE"] = f":{kind.upper()}:"

picture = numpy.random.default_rng(0).integers(0, 256, (480, 640, 3), dtype=numpy.uint8)
grey = cv2.cvtColor(cv2.UMat(picture), cv2.COLOR_BGR2GRAY)  # type: ignore[call-overload]
small = cv2.resize(grey, (400, 300))
blurred = cv2.GaussianBlur(small, (5, 5), 1.5)
edges = cv2.Canny(blurred, 20, 60).get()

assert cv2.ocl.useOpenCL()
print("device", cv2.ocl.Device.getDefault().name())
print("checksum", zlib.crc32(edges.tobytes()))
