import unicodedata
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from skcloud.datasets import list_images, load_image_folder, load_textures


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.effect_noise((32, 32), 60).save(root / name, "PNG")
    return root


def below(root, paths):
    return [Path(path).relative_to(root).as_posix() for path in paths]


def test_a_folder_as_people_save_it(tmp_path):
    wanted = ["a/images/1.png", "a/images/2.JPG", "a/no extension", "été $/ü.tiff"]
    make(tmp_path, *wanted, ".thumbs/a/1.png", "a/.ipynb_checkpoints/1.png", "__MACOSX/a/1.png")
    for junk in ("a/._1.png", "a/info.csv", "a/Thumbs.db", "LICENSE", ".DS_Store"):
        (tmp_path / junk).write_text("not an image")
    found = load_image_folder(tmp_path)
    assert below(tmp_path, found.data) == wanted
    assert found.target.tolist() == ["a", "a", "a", "été $"]
    assert (found.groups, found.skipped) == (None, [])


def test_class_names_are_the_same_on_macos(tmp_path):
    make(tmp_path, "a/1.png", unicodedata.normalize("NFD", "é/1.png"))
    assert load_image_folder(tmp_path, return_X_y=True)[1].tolist() == ["a", "\xe9"]


def test_links_are_followed_but_not_round_in_circles(tmp_path):
    root = make(tmp_path, "set/a/1.png", "elsewhere/2.png") / "set"
    (root / "b").symlink_to(tmp_path / "elsewhere")
    (root / "a/3.png").symlink_to(tmp_path / "elsewhere/2.png")
    (root / "a/up").symlink_to(root)
    assert below(root, list_images(root)) == ["a/1.png", "a/3.png", "b/2.png"]


@pytest.mark.parametrize(
    "splits", [("train", "test"), ("seg_train", "seg_test", "seg_pred"), ("Training", "val")]
)
def test_splits_are_not_taken_for_classes(tmp_path, splits):
    make(tmp_path, *(f"{split}/{label}/1.png" for split in splits for label in "ab"))
    with pytest.raises(ValueError, match="splits"):
        load_image_folder(tmp_path)


def test_a_train_may_be_a_vehicle_and_a_mask_may_be_worn(tmp_path):
    make(tmp_path, "train/1.png", "bus/1.png", "with_mask/1.png", "without_mask/1.png")
    assert len(load_image_folder(tmp_path).target_names) == 4


def test_masks_are_not_taken_for_images(tmp_path):
    make(tmp_path, "a/images/1.png", "a/masks/1_mask.png", "b/images/1.png", "b/masks/1.png")
    with pytest.raises(ValueError, match="pattern="):
        load_image_folder(tmp_path)
    picked = load_image_folder(tmp_path, pattern="images/*").data
    assert below(tmp_path, picked) == ["a/images/1.png", "b/images/1.png"]


@pytest.mark.parametrize("groups", ["subfolder", r"(p\d)/", lambda path: Path(path).parent.name])
def test_groups(tmp_path, groups):
    make(tmp_path, "a/p1/1.png", "a/p1/2.png", "a/p2/1.png", "b/p3/1.png")
    assert load_image_folder(tmp_path, groups=groups).groups.tolist() == ["p1", "p1", "p2", "p3"]


@pytest.mark.parametrize("groups", ["subfolder", "photo"])
def test_a_file_without_a_group_is_named(tmp_path, groups):
    with pytest.raises(ValueError, match=r"odd\.png"):
        load_image_folder(make(tmp_path, "a/odd.png"), groups=groups)


def test_unreadable_files_are_named_or_listed(tmp_path):
    make(tmp_path, "a/1.png", "b/1.png", "b/cut.png")
    (tmp_path / "a/page.jpg").write_text("<html>")
    (tmp_path / "a/gone.png").symlink_to(tmp_path / "nowhere")
    (tmp_path / "b/cut.png").write_bytes((tmp_path / "b/cut.png").read_bytes()[:200])
    with pytest.raises(OSError, match=r"page\.jpg"):
        load_image_folder(tmp_path)
    with pytest.warns(UserWarning, match="3 file"):
        found = load_image_folder(tmp_path, on_error="skip")
    assert below(tmp_path, found.skipped) == ["a/gone.png", "a/page.jpg", "b/cut.png"]
    assert found.target.tolist() == ["a", "b"]


def test_an_image_outside_the_classes_is_reported(tmp_path):
    make(tmp_path, "a/1.png", "b/1.png", "overview.png")
    with pytest.warns(UserWarning, match=r"overview\.png"):
        assert below(tmp_path, load_image_folder(tmp_path).skipped) == ["overview.png"]


def test_folders_without_classes(tmp_path):
    with pytest.raises(ValueError, match="no image files"):
        load_image_folder(tmp_path)
    with pytest.raises(ValueError, match="list_images"):
        load_image_folder(make(tmp_path, "1.png"))
    with pytest.raises(FileNotFoundError, match="missing"):
        load_image_folder(tmp_path / "missing")


def test_textures_are_tiles_of_the_photographs_in_blocks():
    import skimage.data

    textures = load_textures()
    np.testing.assert_array_equal(textures.data[1], skimage.data.brick()[:32, 32:64])
    assert set(np.unique(textures.groups, return_counts=True)[1]) == {16}
    assert textures.groups[0] == textures.groups[3] != textures.groups[4]


def test_swimcat_has_the_published_class_sizes(data):
    _, y = load_image_folder(data / "swimcat", return_X_y=True)
    assert np.unique(y, return_counts=True)[1].tolist() == [224, 89, 251, 135, 85]
