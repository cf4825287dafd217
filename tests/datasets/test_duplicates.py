import io

import numpy as np
import skimage.data
from PIL import Image
from sklearn.datasets import load_digits

from skcloud.datasets import find_duplicates, load_textures


def jpeg(image, quality):
    image.save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(buffer)


def test_near_copies_share_a_group():
    photos = [
        Image.fromarray(getattr(skimage.data, name)()) for name in ("astronaut", "coffee", "camera")
    ]
    X = [
        copy
        for photo in photos
        for copy in (
            photo,
            photo.resize((150, 130)),
            jpeg(photo, 30),
            photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
            photo.transpose(Image.Transpose.ROTATE_90),
        )
    ]
    groups, conflicts = find_duplicates(X, ["a"] * 9 + ["b"] * 6)
    assert groups.tolist() == [0] * 5 + [1] * 5 + [2] * 5
    assert conflicts.tolist() == [1]


def test_plain_skies_stay_apart_but_their_exact_copies_do_not():
    rng = np.random.RandomState(0)
    sky = np.array([70, 110, 180]) + np.linspace(0, 12, 125)[:, None, None] + np.zeros((125, 1))
    X = [(sky + rng.normal(0, 1, sky.shape)).astype(np.uint8) for _ in range(40)]
    assert find_duplicates([*X, X[7]]).groups.tolist() == [*range(40), 7]


def test_flat_images_match_only_in_the_same_colour():
    X = [np.full((20, 20), value, np.uint8) for value in (100, 101, 102, 100)]
    assert find_duplicates(X).groups.tolist() == [0, 1, 2, 0]


def test_like_images_are_not_copies():
    assert len(set(find_duplicates(load_textures().data).groups)) == 1024
    assert len(set(find_duplicates(load_digits().images).groups)) >= 1780


def test_more_copies_than_neighbours_are_one_group():
    found = find_duplicates([skimage.data.camera()[::8, ::8]] * 50)
    assert (set(found.groups), found.conflicts.size) == ({0}, 0)
