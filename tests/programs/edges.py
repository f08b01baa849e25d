"""edges.py [--full]: OpenCV makes a picture grey and finds its edges, through OpenCL.

CLSTASH_TEST_DEVICE=gpu or cpu chooses the kind of device.
"""

import argparse
import os
import zlib
from pathlib import Path

import cv2
import numpy

parser = argparse.ArgumentParser()
parser.add_argument("--full", action="store_true", help="shrink, blur and Canny, in place of Sobel")
arguments = parser.parse_args()

# OpenCV takes only a GPU unless it is told otherwise.
kind = os.environ.get("CLSTASH_TEST_DEVICE", "all")
os.environ["OPENCV_OPENCL_DEVICE"] = f":{kind.upper()}:"

# Without this, OpenCV keeps its binaries in /var/tmp, where every later run finds them.
(Path.home() / ".cache").mkdir(exist_ok=True)

picture = numpy.random.default_rng(0).integers(0, 256, (480, 640, 3), dtype=numpy.uint8)
grey = cv2.cvtColor(cv2.UMat(picture), cv2.COLOR_BGR2GRAY)
if arguments.full:
    small = cv2.resize(grey, (400, 300))
    blurred = cv2.GaussianBlur(small, (5, 5), 1.5)
    edges = cv2.Canny(blurred, 20, 60).get()
else:
    edges = cv2.Sobel(grey, cv2.CV_16S, 1, 0).get()

assert cv2.ocl.useOpenCL()
print("device", cv2.ocl.Device.getDefault().name())
print("checksum", zlib.crc32(edges.tobytes()))
