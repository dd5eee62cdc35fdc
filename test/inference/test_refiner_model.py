"""The refiner's NumPy network, against its PyTorch definition."""

import numpy as np
import pytest

from lcrst_tracker.inference.refiner_model import (
    CROP_SIZE,
    EDGE_OFFSET_SCALE,
    INPUT_BOX_EDGES,
    INPUT_LOOKUP_TABLE,
    WEIGHTS_PATH,
    RefinerInput,
    RefinerNetwork,
    make_refiner_template,
)


def test_weights_are_smaller_than_one_megabyte():
    assert WEIGHTS_PATH.stat().st_size < 1e6


def test_numpy_network_equals_the_pytorch_network():
    torch = pytest.importorskip("torch")
    from training.refiner import TorchRefiner, make_template

    crop = np.random.default_rng(0).integers(255, size=(CROP_SIZE, CROP_SIZE, 3), dtype=np.uint8)
    edges = np.array([-0.9, -1.2, 0.7, 1.0], np.float32)
    log_aspect = 0.4

    torch.manual_seed(0)
    model = TorchRefiner().half().float()  # the exported weights are float16
    features, keys = model.encode_crops(torch.from_numpy(INPUT_LOOKUP_TABLE[crop])[None])
    torch_template = make_template(keys, torch.from_numpy(edges)[None])
    expected = model.predict_boxes(
        features, keys, torch_template, torch_template, torch.full((1, 3), log_aspect)
    )

    network = RefinerNetwork(model.export_weights())
    template = make_refiner_template(network.encode_crop(crop, log_aspect), edges)
    ((_, prediction),) = network.refine_crops([RefinerInput(crop, log_aspect, template, template)])

    edge_offsets = (prediction.edges - INPUT_BOX_EDGES) / EDGE_OFFSET_SCALE
    assert edge_offsets.tolist() == pytest.approx(expected.edge_offsets[0].tolist(), abs=2e-3)
    for name in ("initial_template_logit", "recent_template_logit", "visibility_logit"):
        assert getattr(prediction, name) == pytest.approx(getattr(expected, name).item(), abs=2e-3)
    expected_mask = expected.mask_logits[0].sigmoid().tolist()
    assert prediction.mask.tolist() == pytest.approx(expected_mask, abs=2e-3)
