import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from sklearn.datasets import load_digits

from skcloud import Augmentation
from skcloud._images.augmentation import check_augmentation, draw_maps
from skcloud._images.auto_augmentation import choose_augmentation
from skcloud._images.warp import warp
from skcloud.datasets import load_textures

WILD = {
    "rotation": 40,
    "shift": 0.2,
    "shear": 10,
    "zoom": 0.2,
    "transpose": True,
    "brightness": 0.2,
}


def draws(augmentation, image, n=400, seed=0):
    maps = draw_maps(augmentation, n, image.shape, np.random.RandomState(seed))
    return maps, warp(image[None], np.zeros(n, int), maps, augmentation.fill)


@given(
    st.integers(1, 12),
    st.integers(1, 12),
    st.sampled_from(["reflect", "nearest"]),
    st.integers(0, 99),
)
def test_the_warp_agrees_with_scipy(height, width, fill, seed):
    image = np.random.RandomState(seed).randint(0, 256, (height, width, 1), np.uint8)
    if max(height, width) > 2 * min(height, width) or min(height, width) < 4:
        fill = "nearest"  # we mirror once at each edge, SciPy for ever
    (m,), (warped,) = draws(Augmentation(**WILD, fill=fill), image, 1, seed)
    mode = {"reflect": "mirror", "nearest": "nearest"}[fill]
    expected = ndimage.affine_transform(
        image[..., 0] * 1.0, m[:6].reshape(2, 3), order=1, mode=mode
    )
    np.testing.assert_allclose(warped[..., 0], expected * m[6], atol=0.01)


@pytest.mark.backend
@pytest.mark.parametrize("fill", ["reflect", "nearest"])
def test_the_gpu_warp_agrees_with_the_cpu_warp(fill):
    from skcloud._keras.feeding import Feeder, ops

    rng = np.random.RandomState(0)
    pixels, rows = (
        rng.randint(0, 256, (5, 9, 12, 3), np.uint8),
        rng.randint(5, size=(2, 4), dtype="i4"),
    )
    maps = draw_maps(Augmentation(**WILD), 8, (9, 12), rng).reshape(2, 4, 7)
    moments = np.float32([1, 2, 3]), np.float32([4, 5, 6])
    cpu, gpu = (Feeder(pixels, *moments, fill, device)(rows, maps) for device in ("cpu", "gpu"))
    np.testing.assert_allclose(ops.convert_to_numpy(gpu), cpu, atol=1e-3)


def test_dihedral_draws_the_eight_symmetries_exactly_and_evenly():
    image = np.arange(25, dtype=np.uint8).reshape(5, 5, 1)
    found, counts = np.unique(
        draws(check_augmentation("dihedral"), image)[1], axis=0, return_counts=True
    )
    expected = [np.rot90(view, turns) for view in (image, image[::-1]) for turns in range(4)]
    np.testing.assert_array_equal(found, np.unique(expected, axis=0))
    assert counts.min() > 30


def test_rotation_is_in_degrees():
    maps, _ = draws(Augmentation(rotation=30), np.zeros((8, 8, 1), np.uint8))
    assert 29 < np.degrees(np.abs(np.arctan2(maps[:, 3], maps[:, 0]))).max() <= 30.001


@pytest.mark.parametrize("bad", ["flips", Augmentation(shift=20), Augmentation(fill="wrap")])
def test_a_bad_setting_is_refused(bad):
    with pytest.raises(ValueError, match=r"augmentation|shift|fill"):
        check_augmentation(bad)


def test_auto_takes_every_symmetry_of_textures():
    X, y = load_textures(return_X_y=True)
    found = choose_augmentation(X[..., None], y)
    assert (found.horizontal_flip, found.vertical_flip, found.transpose) == (True, True, True)


def test_auto_does_not_flip_digits():
    digits = load_digits()
    found = choose_augmentation(digits.images[..., None].astype(np.uint8), digits.target)
    assert not (found.horizontal_flip or found.vertical_flip or found.transpose)


@pytest.mark.parametrize("contrast", [90, 3], ids=["plain to see", "too faint for the probe"])
def test_auto_does_not_flip_classes_that_mirror_each_other(contrast):
    rng, y = np.random.RandomState(0), np.arange(200) % 2
    X = rng.normal(100, 15, (200, 32, 32, 1))
    letter = np.zeros((12, 12, 1))
    letter[:, :3] = letter[:3] = letter[6:9, :8] = contrast
    for image, label, (top, left) in zip(X, y, rng.randint(20, size=(200, 2)), strict=True):
        image[top : top + 12, left : left + 12] += letter[:, ::-1] if label else letter
    found = choose_augmentation(X.astype(np.uint8), y)
    assert not (found.horizontal_flip or found.vertical_flip or found.transpose)


def test_auto_does_not_shift_where_position_is_the_class():
    X, y = np.random.RandomState(0).normal(100, 20, (150, 32, 32, 1)), np.arange(150) % 3
    for image, label in zip(X, y, strict=True):
        image[13:17, 10 + 3 * label : 14 + 3 * label] += 70
    assert choose_augmentation(X.astype(np.uint8), y).shift == 0
