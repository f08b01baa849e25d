"""LightGBM grows five trees on the first OpenCL device."""

import lightgbm
import numpy

random = numpy.random.default_rng(0)
features = random.normal(size=(500, 4))
labels = features[:, 0] + features[:, 1] ** 2

settings = {"device": "gpu", "gpu_use_dp": True, "max_bin": 15, "num_threads": 1, "verbose": -1}
model = lightgbm.train(settings, lightgbm.Dataset(features, labels), num_boost_round=5)
error = numpy.mean((model.predict(features) - labels) ** 2)

assert error < labels.var()
print(f"checksum {error:.6f}")
