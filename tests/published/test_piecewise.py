"""The layer-by-layer runner of body stats, against the same file run whole by torch."""

import numpy as np
import pytest
import torch

from models.published import checkpoint, piecewise, resnet
from models.published.cuda import TorchNetwork
from models.published.graph import Graph
from models.published.winograd import Convolution


def stored_fold(path, shape, stride, seed=0):
    torch.manual_seed(seed)
    network = resnet.network("resnet3d_10_w05", outputs=8, stride=stride)
    # Zeros then give more than a scan does in some channels, and less in others.
    torch.nn.init.normal_(network.bn1.bias, std=0.5)
    graph = Graph(checkpoint.arrays(network.state_dict()))
    resnet.trace(graph, "resnet3d_10_w05", stride, np.zeros(8, "f"), np.ones(8, "f"))
    graph.save(path, (1, 1, *shape), (1, 8))
    return path


@pytest.mark.parametrize(("stride", "shape"), [(2, (37, 42, 35)), (1, (19, 22, 21))])
def test_padding_is_skipped_without_a_trace(stride, shape, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    paths = [stored_fold(tmp_path / f"{seed}.onnx", shape, stride, seed) for seed in range(2)]
    folds, references = piecewise.folds(paths, shape), [TorchNetwork(one, "cpu") for one in paths]
    boxes = [
        np.s_[:],
        np.s_[:0],
        np.s_[:3, -2:],
        *(np.s_[n:-n, n + 1 : -n, n:-5] for n in range(5, 9)),
    ]
    for box in boxes:
        batch = np.zeros((1, 1, *shape), np.float32)
        batch[0, 0][box] = np.random.default_rng(0).normal(0, 30, batch[0, 0][box].shape)
        for fold, reference in zip(folds, references, strict=True):
            assert fold(batch) == pytest.approx(reference(batch), abs=2e-5)


@pytest.mark.parametrize(
    ("shape", "stride", "tile"),
    [((23, 26, 29), 1, 4), ((15, 17, 19), 1, 3), ((9, 11, 13), 1, 2), ((21, 30, 29), 2, 1)],
)
def test_a_layer_in_pieces_is_the_whole_convolution(shape, stride, tile):
    torch.manual_seed(0)
    image, kernel, bias = torch.randn(64, *shape), torch.randn(8, 64, 3, 3, 3) / 40, torch.randn(8)
    expected = torch.conv3d(image, kernel, bias, stride, padding=1).flatten(1).T.numpy()
    plan = Convolution.planned((1, *shape), kernel.numpy(), stride)
    assert plan.tiling.tile == tile
    assert len(plan.pieces()) > 1 or tile == 2
    weights = plan.weights(kernel.numpy())
    layer = piecewise._Layer(plan, weights.shape, adds=True, relu=True)
    spare = ((0, 1), (0, 0))
    pixels, shortcut = (np.pad(one, spare).copy() for one in (image.flatten(1).T, expected[::-1]))
    found = layer(weights, bias.numpy(), pixels, shortcut)[:-1]
    assert np.abs(found - np.maximum(expected + expected[::-1], 0)).max() < 1e-3
