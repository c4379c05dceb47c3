"""Images as paths, bytes, objects and arrays."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import apportion as ap
from apportion.data.prepare import fit_encoding
from apportion.data.previews import Previews

PIXELS = np.random.default_rng(0).integers(0, 128, (12, 4, 6), dtype=np.uint8)
Y = np.arange(12) % 2
PIXELS[Y == 1] += 127


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(f"{number}.png")
    return [f"{number}.png" for number in range(12)]


def encoded(X):
    return fit_encoding(X).keyed(X)


def brightness(images):
    return [[np.mean(image), image.width] for image in images]


def test_every_form_gives_the_same_pixels_and_keys(paths):
    Image.fromarray(PIXELS[0]).convert("RGB").save("0.bmp")
    files = [Path(path).read_bytes() for path in paths]
    forms = [
        ["0.bmp", *paths[1:]],
        list(map(Path, paths)),
        list(map(Image.fromarray, PIXELS)),
        list(PIXELS),
        pd.Series(files),
        pd.Series([{"bytes": file, "path": None} for file in files]),
    ]
    matrix, keys = encoded(PIXELS)
    assert np.array_equal(matrix * 256, PIXELS.reshape(12, -1))
    for form in forms:
        assert all(map(np.array_equal, encoded(form), (matrix, keys)))
    assert ap.value_data(paths, Y).values == pytest.approx(ap.value_data(matrix, Y).values)


def test_an_image_is_read_as_a_viewer_shows_it(paths):
    turned = Image.fromarray(np.rot90(PIXELS[0]))
    (exif := turned.getexif())[0x0112] = 6
    turned.save(paths[0], exif=exif)
    Image.new("RGBA", (6, 4), (0, 0, 0, 0)).save(paths[1])
    Image.fromarray(np.arange(0, 24_000, 1000, dtype=np.uint16).reshape(4, 6)).save(paths[2])
    Image.new("RGB", (6, 4), (9, 0, 0)).save(paths[3])
    found = 256 * encoded(paths)[0].reshape(12, 4, 6, 3)
    assert np.array_equal(found[0, ..., 1], PIXELS[0])
    assert (found[1] == 255).all()
    assert len(np.unique(found[2])) == 24
    assert found[3, 0, 0].tolist() == [9, 0, 0]


def test_a_copy_under_another_name_is_a_copy(paths):
    shutil.copy(paths[0], "mine.png")
    result = ap.value_data(
        [*paths[:8], "mine.png"], Y[:9], paths[8:], Y[8:], tiers=[0] * 8 + [1]
    )  # fmt: skip
    assert result.copies.tolist() == [0] * 8 + [1]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (Path.unlink, "no file"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-30]), "truncated"),
        (lambda path: Image.new("L", (6, 4)).save(path, "EPS"), "damaged, or no image"),
        (lambda path: Image.new("L", (5, 5)).save(path), "differs in size.* embed="),
        (lambda path: Image.new("L", (99, 99)).save(path), "more pixels.* embed="),
    ],
)
def test_an_unusable_image_is_named(paths, spoil, message):
    spoil(Path(paths[5]))
    with pytest.raises(ap.InputError, match=f"'5.png'.* row 5 .*{message}"):
        ap.value_data(paths, Y)


def test_large_images_need_embed():
    large = [Image.new("L", (70 + number, 70), 200 * int(label)) for number, label in enumerate(Y)]
    with pytest.raises(ap.InputError, match=r"more pixels than 64 by 64.* embed="):
        ap.value_data(large, Y)
    assert ap.value_data(large, Y, embed=brightness).values == pytest.approx(
        ap.value_data(np.array(brightness(large)), Y).values
    )


def test_photographs_are_refused_before_all_are_read(paths):
    Image.new("L", (99, 99)).save(paths[0])
    with pytest.raises(ap.InputError, match="more pixels"):
        ap.value_data([*paths[:11], "absent.png"], Y)


def test_recurring_names_of_absent_files_are_categories():
    assert not fit_encoding({"icon": ["sun.png", "rain.png"] * 5}).kinds


def test_previews(paths):
    X = pd.DataFrame({"n": Y, "file": paths, "v": [[1, 2]] * 12})
    X["say"] = [None, *(f"this is picture number {n}" for n in range(11))]
    previews = Previews.of(X, fit_encoding(X))
    assert previews.kinds == Previews.of(X).kinds
    assert list(previews.cells(np.array([3]))) == ["say", "n", "file"]
    assert previews.texts([0, 1]) == ["", "this is picture number 0"]
    assert previews.pictures([3], side=3)[0].size == (3, 2)
    channels_first = Previews.of(np.repeat(PIXELS[:, None], 3, axis=1))
    assert np.array_equal(np.array(channels_first.pictures([3])[0])[..., 0], PIXELS[3])
    assert channels_first.texts([3]) is None
