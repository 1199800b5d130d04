"""Turn staged graphs into 8-bit ones, if they then still match on the user's own scans.

Half the scans set the ranges of the convolutions' inputs. The other half decide.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from models.published import engine
from models.published.body_stats import BodyStats
from models.published.description import (
    BodyStatsDescription,
    Description,
    TissueDescription,
)
from models.published.engine import Fold
from models.published.errors import ModelError
from models.published.graph import Graph
from models.published.targets import CLASSES, Target, View
from models.published.tissue import Tissue
from models.published.vertebrae import Vertebrae
from models.published.voxels import Slices
from models.regions import Image
from models.runtime import Network
from models.scan import Scan

LEAST_SCANS = 4
# Without VNNI, a processor adds two products in 16 bits, which full 8-bit weights overflow.
_WEIGHT_STEPS = 63
_SLICES_PER_SCAN = 3
_LEAST_AGREEMENT = 0.99
_SHARE_OF_MARGIN, _CLASS_SHIFT, _LEVEL_SHIFT = 0.03, 0.05, 0.25


def _convolutions(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    constants = {one.name for one in model.graph.initializer}
    return [one for one in model.graph.node if one.op_type == "Conv" and one.input[1] in constants]


class _Ranges:
    """Stands in for a fold, and notes the extremes that reach each convolution."""

    def __init__(self, path: Path) -> None:
        model, extra = onnx.load(path), Graph({}, "range")
        extremes = [
            extra.add("Flatten", extra.add(op, node.input[0]))
            for node in _convolutions(model)
            for op in ("ReduceMin", "ReduceMax")
        ]
        if not extremes:
            raise ModelError("The model has no convolutions for int8 to speed up")
        del model.graph.output[:]
        output = extra.add("Concat", *extremes, axis=1)
        model.graph.output.append(helper.make_empty_tensor_value_info(output))
        model.graph.node.extend(extra.nodes)
        onnx.save(model, probe := path.with_name("ranges.onnx"))
        self._extremes, self._fold = Network(probe), Network(path)
        self.seen: list[Image] = []

    def __call__(self, batch: Image) -> Image:
        self.seen.append(self._extremes(batch).reshape(-1, 2))
        return self._fold(batch)


def _rewrite(path: Path, seen: Sequence[Image]) -> None:
    model, graph = onnx.load(path), Graph({}, "int8")
    weights = {one.name: one for one in model.graph.initializer}
    lows, highs = np.minimum(np.min(seen, axis=(0, 2)), 0), np.maximum(np.max(seen, axis=(0, 2)), 0)
    ranges = {
        one.output[0]: ends for one, *ends in zip(_convolutions(model), lows, highs, strict=True)
    }
    for node in model.graph.node:
        if node.output[0] in ranges:
            low, high = ranges[node.output[0]]
            step = np.array((high - low) / 255 or 1, np.float32)
            scale = step, np.array(np.rint(-low / step), np.uint8)
            whole = graph.add("QuantizeLinear", node.input[0], *scale)
            node.input[0] = graph.add("DequantizeLinear", whole, *scale)
            kernel = numpy_helper.to_array(weights[node.input[1]])
            largest = np.abs(kernel).max(axis=tuple(range(1, kernel.ndim)), keepdims=True)
            steps = np.maximum(largest, 1e-12) / _WEIGHT_STEPS
            rounded = np.rint(kernel / steps).astype(np.int8)
            zeros = np.zeros(len(kernel), np.int8)
            node.input[1] = graph.add("DequantizeLinear", rounded, steps.ravel(), zeros, axis=0)
        graph.nodes.append(node)
    used = {name for node in graph.nodes for name in node.input}
    kept = [*(one for name, one in weights.items() if name in used), *graph.constants]
    rebuilt = helper.make_graph(graph.nodes, "int8", model.graph.input, model.graph.output, kept)
    opsets = model.opset_import
    onnx.save(helper.make_model(rebuilt, opset_imports=opsets, ir_version=model.ir_version), path)


def _answer(model: Description, folds: Sequence[Fold], scan: Scan | Slices) -> Image:
    """The outputs' means, or the labels that matter, with 0 for the rest."""
    slices = scan if isinstance(scan, Slices) else Slices.of(scan)
    if isinstance(model, BodyStatsDescription):
        scores = BodyStats(model, folds).scores(slices)
        return np.array([one.mean() for one in scores.values()], np.float32)
    if isinstance(model, TissueDescription):
        assert not isinstance(scan, Slices)
        inner = np.linspace(0, len(scan.z_mm) - 1, _SLICES_PER_SCAN + 2)[1:-1].astype(int)
        return np.array(list(Tissue(model, folds).segment(scan, inner.tolist())), np.float32)
    kept = np.array([at if name else 0 for at, name in enumerate(model.labels)], np.float32)
    return kept[Vertebrae(model, folds).segment(slices)]


def _allowed_shift(model: BodyStatsDescription, target: Target) -> float:
    if target in CLASSES:
        return _CLASS_SHIFT
    evidence = model.errors.get(target, {}).get(View.ANY)
    return _SHARE_OF_MARGIN * evidence.margin if evidence else _LEVEL_SHIFT


def _mismatch(model: Description, full: Image, rough: Image) -> str | None:
    if isinstance(model, BodyStatsDescription):
        for target, shift in zip(model.outputs, np.abs(full - rough), strict=True):
            if shift > (allowed := _allowed_shift(model, target)):
                return f"{target} moves by {shift:.2f}, and {allowed:.2f} is allowed"
        return None
    labelled = (full > 0) | (rough > 0)
    if not labelled.any():
        return "one scan shows nothing that the model labels"
    agreement = np.mean(full[labelled] == rough[labelled])
    if agreement < _LEAST_AGREEMENT:
        return f"{agreement:.1%} of the labelled pixels agree, and {_LEAST_AGREEMENT:.0%} must"
    return None


def _answers(
    model: Description, paths: Sequence[Path], scans: Sequence[Scan | Slices]
) -> list[Image]:
    folds = engine.load(paths, model)
    return [_answer(model, folds, scan) for scan in scans]


def convert(
    model: Description, paths: Sequence[Path], scans: Sequence[Scan | Slices]
) -> Description:
    """Rewrite `paths` with the ranges that `scans` reach, and check nothing."""
    for path in paths:
        ranges = _Ranges(path)
        for scan in scans:
            _answer(model, [ranges], scan)
        _rewrite(path, ranges.seen)
    return model.model_copy(update={"graph": "int8"})


def quantise(
    model: Description, paths: Sequence[Path], scans: Sequence[Scan | Slices]
) -> Description:
    """Rewrite `paths`. Raises `ModelError` if the answers change. Tissue needs `Scan`s."""
    if len(scans) < LEAST_SCANS:
        raise ModelError(f"int8 needs at least {LEAST_SCANS} series, and {len(scans)} are usable")
    fitted, held_out = scans[::2], scans[1::2]
    full = _answers(model, paths, held_out)
    model = convert(model, paths, fitted)
    for expected, found in zip(full, _answers(model, paths, held_out), strict=True):
        if fault := _mismatch(model, expected, found):
            raise ModelError(f"int8 does not match full precision on these scans: {fault}")
    return model
