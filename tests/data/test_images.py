import struct
import zlib

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import noise
from PIL import Image

from cond_attention import InputError
from cond_attention.data.pixels.crops import Box, crop
from cond_attention.data.pixels.images import find_images, open_image, upright_size

RGB = noise(12, 20)
GREY = RGB[..., 0]
GREY_RGB = np.repeat(GREY[..., None], 3, -1)
ALPHA = noise(12, 20, 1)[..., :1]
PALETTE = Image.fromarray(RGB).quantize(16)


def over_white(rgb):
    return rgb * (ALPHA / 255) + (255 - ALPHA)


@pytest.mark.parametrize(
    ("image", "form", "expected"),
    [
        *[(Image.fromarray(RGB), form, RGB) for form in ("PNG", "BMP", "TIFF", "WEBP")],
        (Image.fromarray(GREY), "PNG", GREY_RGB),
        (Image.fromarray(np.dstack([GREY, ALPHA])), "PNG", over_white(GREY_RGB)),
        (Image.fromarray(np.dstack([RGB, ALPHA])), "PNG", over_white(RGB)),
        (PALETTE, "PNG", np.reshape(PALETTE.getpalette(), (-1, 3))[np.asarray(PALETTE)]),
        (Image.fromarray(RGB).convert("CMYK"), "TIFF", RGB),
        *[(Image.fromarray(GREY * np.uint16(257)), form, GREY_RGB) for form in ("PNG", "TIFF")],
        (Image.fromarray((GREY * np.uint16(257)).astype(">u2")), "TIFF", GREY_RGB),
        (Image.fromarray(GREY / np.float32(255)), "TIFF", GREY_RGB),
        (Image.fromarray(GREY > 127), "PNG", (GREY_RGB > 127) * 255),
    ],
)
def test_every_kind_of_file_is_the_picture_a_viewer_shows(tmp_path, image, form, expected):
    path = tmp_path / "wrong extension é.JPG"
    image.save(path, form, lossless=True)
    for source in (path, Image.open(path)):
        np.testing.assert_allclose(np.asarray(open_image(source), float), expected, atol=1)


def test_a_palette_s_transparent_colour_is_white(tmp_path):
    PALETTE.save(tmp_path / "a.png", transparency=3)
    assert (np.asarray(open_image(tmp_path / "a.png"))[np.asarray(PALETTE) == 3] == 255).all()


@pytest.mark.parametrize(
    "array",
    [
        *(GREY.astype(kind) for kind in ("u1", "u2", ">u2", "i2", "i4", "u4", "i8", "f2", "f8")),
        *((GREY / 255).astype(kind) for kind in ("f2", "f4", jnp.bfloat16)),
        *(np.rint(GREY / 255 * (2**bits - 1)).astype("u2") for bits in (10, 12, 16)),
        GREY.astype("i4") * 257,
        np.dstack([GREY_RGB, np.ones(GREY.shape)]),
        np.dstack([GREY_RGB / 255, np.full(GREY.shape, 255)]),
        GREY / 255 * 1.002 - 0.001,
        GREY * 1.002 - 0.2,
        jnp.asarray(GREY, jnp.bfloat16),
        *(Image.fromarray(GREY).convert(mode) for mode in ("I", "I;16", "F")),
        Image.fromarray(GREY / np.float32(254.8)),
        Image.fromarray(GREY * np.uint16(257)),
    ],
)
def test_numbers_of_any_type_are_the_picture_that_was_meant(array):
    np.testing.assert_allclose(np.asarray(open_image(array), float), GREY_RGB, atol=1)


@pytest.mark.parametrize("kind", [bool, "u1", "i8", "f4"])
def test_a_mask_of_ones_is_white(kind):
    np.testing.assert_array_equal(open_image((RGB > 99).astype(kind)), (RGB > 99) * 255)


@pytest.mark.parametrize(
    "array",
    [
        *(RGB.transpose(2, 0, 1), RGB - 128.0, RGB * np.nan, RGB[0, 0], RGB / 127.5 - 1),
        *(
            RGB / 60,
            RGB / 255 / 255,
            RGB * 257.0,
            RGB.astype(int) << 20,
            RGB.view("i1"),
            RGB.astype(str),
        ),
        *(None, {"image": RGB}, [[1, 2], [3]]),
    ],
)
def test_arrays_that_are_no_image_are_refused(array):
    with pytest.raises(InputError, match="array"):
        open_image(array)


def test_a_dark_16_bit_file_is_as_a_viewer_shows_it_but_not_in_silence(tmp_path):
    Image.fromarray(GREY * np.uint16(16)).save(tmp_path / "a.png")
    with pytest.warns(UserWarning, match="nearly black"):
        assert np.max(open_image(tmp_path / "a.png")) == 16


@pytest.mark.parametrize(("ink", "ground"), [(255, 0), (230, 0), (0, 255), (150, 255)])
@pytest.mark.parametrize("mode", ["LA", "RGBA", "P"])
def test_text_on_transparency_can_be_seen_whatever_its_colour(tmp_path, mode, ink, ground):
    text = GREY > 127
    image = Image.fromarray(np.uint8(np.dstack([text * ink] * 3 + [text * 255])))
    (image.quantize(2) if mode == "P" else image.convert(mode)).save(tmp_path / "a.png")
    np.testing.assert_array_equal(
        open_image(tmp_path / "a.png"), np.where(text, ink, ground)[..., None].repeat(3, -1)
    )


def test_a_wholly_transparent_image_is_not_blank_in_silence():
    with pytest.warns(UserWarning, match="transparent"):
        open_image(np.dstack([RGB, GREY * 0]))


@pytest.mark.parametrize("form", ["HEIF", "AVIF"])
def test_what_phones_save_is_read_upright_or_named(tmp_path, form):
    ramp = np.uint8(np.dstack([*np.mgrid[:64, :96] * 2, np.full((64, 96), 99)]))
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(np.rot90(ramp)).save(
        path := tmp_path / "a", form, exif=exif.tobytes(), quality=95
    )
    assert np.abs(np.asarray(open_image(path), float) - ramp).mean() < 3
    assert (upright_size(str(path), ""), list(find_images(tmp_path))) == ((96, 64), [path])
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(InputError, match=r"damaged|not an image"):
        open_image(path)


@pytest.mark.parametrize("form", ["PNG", "TIFF", "WEBP"])
def test_exif_rotation_is_applied_once(tmp_path, form):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(RGB)).save(tmp_path / "a", form, exif=exif, lossless=True)
    np.testing.assert_array_equal(open_image(open_image(tmp_path / "a")), RGB)
    assert upright_size(str(tmp_path / "a"), "") == (20, 12)


def test_bad_files_are_named(tmp_path):
    Image.fromarray(noise(90, 90)).save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:2000])
    (tmp_path / "empty.jpg").touch()
    for name, problem in (("cut", "truncated"), ("empty", "empty"), ("gone", "missing")):
        with pytest.raises(InputError, match=f"{name}.jpg is {problem}"):
            open_image(tmp_path / f"{name}.jpg")


@pytest.mark.parametrize("side", [10_001, 50_000])
def test_a_huge_image_is_refused_from_its_header_alone(tmp_path, side):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    data = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    (tmp_path / "a.png").write_bytes(
        data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    )
    with pytest.raises(InputError, match="100 megapixels"):
        open_image(tmp_path / "a.png")


def test_folders_yield_their_images_and_nothing_else(tmp_path):
    (tmp_path / "below").mkdir()
    for name in ("a.PNG", "below/no extension", "._a.png"):
        Image.fromarray(RGB).save(tmp_path / name, "PNG")
    for name in (".DS_Store", "Thumbs.db", "notes.txt", "broken.jpg"):
        (tmp_path / name).write_text("BMW plates")
    assert [p.name for p in find_images(tmp_path)] == ["a.PNG", "no extension", "broken.jpg"]


def test_crops_add_15_percent_and_repeat_the_edge():
    pixels = noise(100, 100)
    image = Image.fromarray(pixels)
    np.testing.assert_array_equal(crop(image, Box(30, 40, 40, 20), "box"), pixels[37:63, 24:76])
    np.testing.assert_array_equal(crop(image, Box(30, 40, 40, 20), "square"), pixels[24:76, 24:76])
    padded = np.pad(pixels[37:63, :44], [(0, 0), (8, 0), (0, 0)], "edge")
    np.testing.assert_array_equal(crop(image, Box(-2, 40, 40, 20), "box"), padded)
    for box in (Box(100, 0, 9, 9), Box(5, 5, 0, 9), Box(0, 0, 1e9, 9)):
        with pytest.raises(InputError, match="box"):
            crop(image, box, "box")
