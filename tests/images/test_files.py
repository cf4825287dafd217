import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from support import run_python

from skcloud._images import files
from skcloud.datasets import read_image

RNG = np.random.RandomState(0)
RGB = RNG.randint(0, 256, (6, 9, 3), np.uint8)
DEEP = RNG.randint(0, 65536, (20, 24, 13), np.uint16)


@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF", "PPM", "WEBP"])
def test_the_content_decides_not_the_extension(tmp_path, kind):
    Image.fromarray(RGB).save(tmp_path / "a.jpg", kind, lossless=True)
    np.testing.assert_array_equal(read_image(tmp_path / "a.jpg"), RGB)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_as_pillow_does(tmp_path, kind, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(RGB).save(path := tmp_path / "a", kind, exif=exif)
    with Image.open(path) as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    np.testing.assert_array_equal(read_image(path), expected)
    assert files.shape_if_8_bit(path) in (None, expected.shape)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_alpha_is_laid_on_white(tmp_path, kind):
    rgba = Image.fromarray(RNG.randint(0, 256, (6, 9, 4), np.uint8))
    rgba.save(path := tmp_path / "a", kind)
    expected = Image.alpha_composite(Image.new("RGBA", rgba.size, "white"), rgba).convert("RGB")
    np.testing.assert_allclose(read_image(path), expected, atol=1)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize(("mode", "shown"), [("P", "RGB"), ("1", "L"), ("L", "L")])
def test_palettes_and_bits_become_bytes(tmp_path, kind, mode, shown):
    image = Image.fromarray(RGB).convert(mode)
    image.save(path := tmp_path / "a", kind)
    np.testing.assert_array_equal(read_image(path), image.convert(shown))


def test_cmyk_tiff_becomes_rgb(tmp_path):
    Image.fromarray(RGB).convert("CMYK").save(tmp_path / "a.tif")
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), RGB)


def test_white_is_zero_tiff_is_inverted(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RGB[..., 0], photometric="miniswhite")
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), 255 - RGB[..., 0])


@pytest.mark.parametrize("bands", [0, slice(3)])
def test_16_bit_png_keeps_its_depth(tmp_path, bands):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(DEEP[..., bands].copy()))
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), DEEP[..., bands])


@pytest.mark.parametrize(
    ("first", "options"),
    [
        (False, {"planarconfig": "contig", "photometric": "minisblack"}),
        (True, {"planarconfig": "separate", "photometric": "minisblack"}),
        (False, {}),
        (True, {}),
        (True, {"metadata": None}),
    ],
)
def test_many_bands_come_last_however_they_were_saved(tmp_path, first, options):
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(DEEP, -1, 0) if first else DEEP, **options)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), DEEP)


def test_an_unspecified_fourth_band_is_not_alpha(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", DEEP[..., :4], photometric="rgb", extrasamples=[0])
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), DEEP[..., :4])


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.6])
def test_a_truncated_file_is_an_error_that_names_it(tmp_path, kind, kept):
    Image.fromarray(RNG.randint(0, 256, (64, 64, 3), np.uint8)).save(whole := io.BytesIO(), kind)
    (tmp_path / "cut.img").write_bytes(whole.getvalue()[: int(kept * whole.tell())])
    with pytest.raises(OSError, match=r"cut\.img"):
        read_image(tmp_path / "cut.img")


def _claim(kind, side):
    """A small file whose header claims side × side pixels."""
    Image.new("I;16" if kind == "PNG16" else "RGB", (8, 8)).save(
        out := io.BytesIO(), kind[:3] if "PNG" in kind else kind
    )
    content = bytearray(out.getvalue())
    if kind.startswith("PNG"):
        content[16:24] = struct.pack(">II", side, side)
        content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    elif kind == "JPEG":
        struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, side, side)
    elif kind == "JPEG2000":
        struct.pack_into(">II", content, content.index(b"ihdr") + 4, side, side)
    elif kind == "BMP":
        struct.pack_into("<ii", content, 18, side, side)
    elif kind == "GIF":
        struct.pack_into("<HH", content, 6, side, side)
    elif kind == "PPM":
        content = content.replace(b"8 8", b"%d %d" % (side, side), 1)
    elif kind == "WEBP":
        struct.pack_into("<HH", content, 26, 16383, 16383)
    elif kind == "AVIF":
        struct.pack_into(">II", content, content.index(b"ispe") + 8, side, side)
    return content


@pytest.mark.slow
def test_a_small_file_that_claims_a_huge_image_is_refused_in_little_memory(tmp_path):
    for kind in ("PNG", "PNG16", "JPEG", "JPEG2000", "BMP", "GIF", "PPM", "WEBP", "AVIF"):
        for side in (13_000, 60_000):
            (tmp_path / f"{kind}{side}").write_bytes(_claim(kind, side))
    for name, tags in {
        "wide": ("ImageWidth", "ImageLength"),
        "tiles": ("TileWidth", "TileLength"),
    }.items():
        tifffile.imwrite(
            tmp_path / name, DEEP[..., 0], tile=(16, 16), compression="zlib", metadata=None
        )
        with tifffile.TiffFile(tmp_path / name, mode="r+") as tiff:
            for tag in tags:
                tiff.pages[0].tags[tag].overwrite(60_000)
    done = run_python(
        """
        import pathlib, resource, sys
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
        from skcloud.datasets import read_image
        for path in pathlib.Path(sys.argv[1]).iterdir():
            try:
                read_image(path)
            except OSError as error:
                print(path.name in str(error) and not isinstance(error.__cause__, MemoryError))
        """,
        tmp_path,
        OPENBLAS_NUM_THREADS="1",
    )
    assert done.stdout.split() == ["True"] * 20


def test_awkward_pngs_agree_with_libpng(data):
    paths = sorted((data / "awkward/pngsuite").glob("*.png"))
    assert len(paths) == 30
    for path in paths:
        expected = imagecodecs.png_decode(path.read_bytes())
        if expected.ndim == 3 and expected.shape[2] in (2, 4):
            white = np.iinfo(expected.dtype).max
            opacity = expected[..., -1:] / white
            expected = (expected[..., :-1] * opacity + white * (1 - opacity)).squeeze()
        np.testing.assert_allclose(read_image(path), expected, atol=0.51, err_msg=path.name)


def test_awkward_photos(data):
    awkward = data / "awkward"
    upright, *turned = (read_image(path) for path in sorted(awkward.glob("exif/*.jpg")))
    assert [np.abs(image - upright.astype(int)).mean() < 5 for image in turned] == [True] * 3
    for path in awkward.glob("sentinel2-13band/*/*.tif"):
        assert (read_image(path).shape, read_image(path).dtype) == ((64, 64, 13), np.uint16)
    for path in [*awkward.glob("web/[!h]*"), *awkward.glob("tiff/*")]:
        with Image.open(path) as image:
            laid = Image.alpha_composite(
                Image.new("RGBA", image.size, "white"), image.convert("RGBA")
            )
        np.testing.assert_allclose(read_image(path), laid.convert("RGB"), atol=1)
    with pytest.raises(OSError, match="html-page-named-jpg"):
        read_image(awkward / "web/html-page-named-jpg.jpg")
