from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file

from dcenode.models import backbones
from dcenode.models.errors import InputError
from dcenode.models.lesion import Lesion
from dcenode.models.methods.base import UnscorableError
from dcenode.models.methods.cnn_svm import CnnSvm
from dcenode.models.methods.registry import NetworkOptions, build_method
from dcenode.models.tiles import paper_tiles
from dcenode.training.phantom.patient import make_patient

TINY = NetworkOptions("test_resnet.r160_in1k", input_px=32)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.fixture(scope="module")
def lesion():
    return make_patient(0).crops()[0]


def disc(phases=4):
    """40 mm across on pixels of 1 x 0.5 mm, and bright in the second post-contrast phase alone."""
    y_mm, x_mm = np.ogrid[-30:50:1, -45:35:0.5]
    mask = (np.hypot(y_mm, x_mm) <= 20)[None]
    signal = np.stack([mask * (phase == 2) * 500.0 + 10 for phase in range(phases)])
    return Lesion(signal.astype(np.float32), mask, (2, 1, 0.5))


def test_a_tile_is_centred_and_square_in_millimetres():
    bright = paper_tiles(disc(), scale=1.5, size_px=120)[0] > 0.5
    for axis in (0, 1):
        inside = np.flatnonzero(bright.any(axis))
        assert (inside[0], inside[-1]) == pytest.approx((20, 99), abs=1.5)


def test_tiles_ignore_the_intensity_scale_and_stray_voxels(lesion):
    wide = np.pad(lesion.mask, ((4, 0), (0, 0), (0, 0)))
    wide[0, 0, 0] = True
    signal = 7 * np.pad(lesion.signal, ((0, 0), (4, 0), (0, 0), (0, 0)))
    other = replace(lesion, mask=wide, signal=signal)
    assert paper_tiles(other, 1.1, 32) == pytest.approx(paper_tiles(lesion, 1.1, 32), abs=1e-5)


def test_tiles_need_a_second_post_contrast_phase_that_is_not_blank():
    with pytest.raises(UnscorableError, match="there is none"):
        paper_tiles(disc(phases=2), 1.1, 32)
    with pytest.raises(UnscorableError, match="blank"):
        paper_tiles(replace(disc(), signal=np.full_like(disc().signal, 9)), 1.1, 32)


def test_alexnet_from_a_file_gives_that_files_fc7(tmp_path, lesion):
    torch.manual_seed(0)
    network = torchvision.models.alexnet().eval()
    torch.save(network.state_dict(), tmp_path / "alexnet.pth")
    method = build_method("cnn-svm", NetworkOptions("alexnet", tmp_path / "alexnet.pth"))
    (tmp_path / "alexnet.pth").unlink()
    seen = []
    network.classifier[6].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    colour = torch.tensor(method.tiles(lesion))[:, None].repeat(1, 3, 1, 1)
    imagenet = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    with torch.no_grad():
        network(imagenet(colour))
    features = method.describe(lesion)
    assert features.shape == (len(colour), 4096)
    np.testing.assert_allclose(features, seen[0], atol=1e-5)


def test_a_failed_download_is_an_error_and_never_random_weights(monkeypatch):
    def unreachable(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr(torchvision.models.AlexNet_Weights, "get_state_dict", unreachable)
    with pytest.raises(InputError, match=r"could not be downloaded \(no route\).*--weights"):
        backbones.pretrained("alexnet")


def test_timm_weights_from_a_file(tmp_path):
    weights = timm.create_model(TINY.backbone).state_dict()
    save_file(weights, tmp_path / "w.safetensors")
    loaded = backbones.pretrained(TINY.backbone, file=tmp_path / "w.safetensors")
    np.testing.assert_array_equal(loaded.weights["conv1.0.weight"], weights["conv1.0.weight"])


@pytest.mark.parametrize(
    "name", ["empty.pth", "text.pth", "text.safetensors", "other.pth", "list.pth"]
)
def test_a_file_of_something_else_is_refused(tmp_path, name):
    path = tmp_path / name
    path.write_text("no weights here" if name.startswith("text") else "")
    if name in ("other.pth", "list.pth"):
        torch.save({"layer": torch.ones(2)} if name == "other.pth" else [1, 2], path)
    with pytest.raises(InputError, match="does not hold weights"):
        backbones.pretrained(TINY.backbone, file=path)


@pytest.mark.parametrize("name", ["resnet19", "resnet18.no_such_tag", "hf-hub:timm/resnet18", ""])
def test_an_unknown_backbone_is_refused(name):
    with pytest.raises(InputError, match="is no backbone"):
        backbones.architecture(name)


def test_an_input_that_the_network_cannot_take_is_refused():
    with pytest.raises(InputError, match="alexnet cannot take an input of 40 px"):
        backbones.architecture("alexnet", 40)


def test_a_frozen_network_refuses_to_run_without_weights():
    with pytest.raises(ValueError, match="pretrained"):
        CnnSvm(backbones.architecture(TINY.backbone))


@pytest.fixture
def stripes():
    """Tiles that are easy to learn: the malignant ones have upright stripes."""
    random = np.random.default_rng(0)
    malignant = np.arange(64) % 2 == 0
    upright = np.tile(np.arange(32) // 4 % 2, (32, 1))
    tiles = np.where(malignant[:, None, None], upright, upright.T) * 0.7
    return (tiles + random.uniform(0, 0.3, tiles.shape)).astype(np.float16), malignant


@pytest.mark.parametrize(
    ("name", "epochs", "rate"), [("cnn-finetune", 75, 1e-5), ("cnn-scratch", 100, 1e-2)]
)
def test_networks_learn_with_the_papers_settings(stripes, name, epochs, rate):
    method = build_method(name, TINY)
    assert (method.epochs, method.learning_rate) == (epochs, rate)
    scores = method.scorer(method.fit(*stripes, seed=0))(stripes[0])
    assert ((scores >= 0.5) == stripes[1]).all()


def test_fine_tuning_starts_from_the_backbone_and_moves_all_of_it(stripes):
    method = build_method("cnn-finetune", replace(TINY, epochs=3))
    moved = method.fit(*stripes, 0)["0.conv1.0.weight"] - method.backbone.weights["conv1.0.weight"]
    assert 0 < np.abs(moved).max() < 0.01


def test_divergence_is_an_error(stripes):
    method = build_method("cnn-scratch", replace(TINY, epochs=5, learning_rate=1e20))
    with pytest.raises(InputError, match="diverged"):
        method.fit(*stripes, seed=0)


@pytest.mark.gpu
@needs_gpu
def test_features_on_the_gpu_agree_with_the_cpu(lesion, monkeypatch):
    on_gpu = build_method("cnn-svm", TINY).describe(lesion)
    monkeypatch.setattr(backbones, "best_device", lambda: torch.device("cpu"))
    np.testing.assert_allclose(build_method("cnn-svm", TINY).describe(lesion), on_gpu, atol=1e-3)


@pytest.mark.gpu
@needs_gpu
def test_training_on_the_gpu_uses_mixed_precision_and_learns(stripes):
    seen = set()
    with torch.nn.modules.module.register_module_forward_hook(
        lambda _, __, output: seen.add((output.device.type, output.dtype))
    ):
        _, losses = build_method("cnn-scratch", replace(TINY, epochs=25)).train_network(*stripes, 0)
    assert ("cuda", torch.float16) in seen
    assert losses[-1] < losses[0] / 2
