"""Keep instance norms accurate on large images.

OpenVINO adds up a channel's pixels one by one in single precision. Over a vertebra model's patch,
that changes more than 1 label in 1,000. Sums that are taken in two stages do not.
"""

import math
from typing import Any

import numpy as np

from models.runtime import ops

_MOST_PIXELS = 2**16


def _mean(x: Any) -> Any:
    """Over the pixels. The product between the stages stops OpenVINO from merging them."""
    _, _, first, *others = x.shape
    x = ops.multiply(ops.reduce_sum(x, np.array([2]), True), np.float32(1 / first))
    return ops.reduce_mean(x, np.arange(3, 3 + len(others)), True)


def steady(model: Any) -> None:
    """Replace the large norms in one of our own graphs."""
    for node in model.get_ordered_ops():
        if node.get_type_name() != "MVN":
            continue
        if math.prod(list(node.get_input_shape(0))[2:]) > _MOST_PIXELS:
            x = node.input_value(0)
            centred = ops.subtract(x, _mean(x))
            variance = _mean(ops.multiply(centred, centred))
            variance = ops.add(variance, np.float32(node.get_attributes()["eps"]))
            scale = ops.power(variance, np.float32(-0.5))
            node.output(0).replace(ops.multiply(centred, scale).output(0))
