"""Columns of images: paths, the bytes of files, Pillow's images, or arrays of pixels."""

from __future__ import annotations

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import numpy as np

from apportion.core.arrays import Array, Keys
from apportion.core.columns import row_name, untensored, widened
from apportion.core.errors import InputError, shown
from apportion.core.memory import require_memory
from apportion.core.storage import as_path
from apportion.core.threads import cached_property
from apportion.data.keys import bytes_cell
from apportion.files.options import IMAGE_FORMATS, is_image_name

if TYPE_CHECKING:
    from PIL.Image import Image

SMALL_SIDE = 64  #: an image with more pixels than its square is not compared pixel by pixel
_FORMATS = list(dict.fromkeys(IMAGE_FORMATS.values()))
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF", b"II*\0", b"MM\0*")


@dataclass(frozen=True, eq=False)
class Images:
    """A pandas column as images. A broken one is refused when it is first read."""

    name: Any
    series: Any
    part: str  #: which of the user's tables it is from
    folder: Path  #: where its relative paths start

    def recognises(self, cells: list[Any]) -> bool:
        """Whether these are images. Names that recur, of files that are nowhere, are categories."""
        first = _source(cells[0])
        if not isinstance(first, str | PurePath):
            is_file = isinstance(first, bytes) and first.startswith(_SIGNATURES)
            shape = getattr(first, "shape", ())
            is_array = len(shape) in (2, 3) and max(shape) < np.prod(shape)  # and no vector
            return is_file or is_array or _is_pillows(first)
        names = [str(_source(cell)) for cell in cells]
        paths = [name for name in names if is_image_name(name) and "://" not in name]
        if 2 * len(paths) <= len(names):
            return False
        return 2 * len(set(paths)) > len(names) or any(map(self._found, paths))

    def picture(self, row: int, side: int | None = None) -> Image:
        """The row's image as a viewer shows it, in RGB; on request no larger than `side`."""
        with self._naming(row):
            image = self._opened(content := self._content(row))
            if side and isinstance(content, bytes):
                image.draft(None, (side, side))  # a JPEG is then decoded at a fraction of its size
            picture = _plain(image).convert("RGB")
        picture.thumbnail((side, side) if side else picture.size)
        return picture

    @property
    def keys(self) -> Keys:
        """A word for each image's content. A small one's is the same in any format."""
        return self._scanned[0]

    @property
    def pixels(self) -> list[Array | None]:
        """Each array as given, and each small image as grey or RGB bytes; None for a large one."""
        return self._scanned[1]

    @cached_property
    def _cells(self) -> Array:
        return self.series.to_numpy()

    @cached_property
    def _scanned(self) -> tuple[Keys, list[Array | None]]:
        keys, found = np.empty(len(self._cells), np.uint64), []
        for row in range(len(keys)):
            with self._naming(row):
                keys[row], pixels = self._scan(self._content(row))
            if not row and pixels is not None and pixels.flags.owndata:
                purpose = f"Reading {len(keys):,} images"
                require_memory(len(keys) * pixels.nbytes, purpose, "Use fewer.")
            found.append(pixels)
        return keys, found

    def _found(self, name: str | PurePath) -> str | PurePath | None:
        """A relative path starts at the table's file, or else at the working directory."""
        beside = os.path.join(self.folder, name)  # noqa: PTH118 (a Path costs as much as the file)
        if os.path.isfile(beside):  # noqa: PTH113
            return beside
        return elsewhere if os.path.isfile(elsewhere := as_path(name)) else None  # noqa: PTH113

    def _scan(self, content: Any) -> tuple[int, Array | None]:
        if not isinstance(content, np.ndarray):
            image = self._opened(content)
            if image.width * image.height > SMALL_SIDE**2:
                whole = content if isinstance(content, bytes) else _plain(image).tobytes()
                return bytes_cell(f"{image.size}".encode() + whole), None
            content = np.array(_plain(image))
            if content.ndim == 3 and (content == content[..., :1]).all():
                content = content[..., 0].copy()
        return bytes_cell(f"{content.shape}".encode() + content.tobytes()), content

    def _content(self, row: int) -> Any:
        """The bytes of a file, an image of Pillow's, or an array."""
        source = _source(self._cells[row])
        if isinstance(source, str | PurePath):
            if (path := self._found(source)) is None:
                raise FileNotFoundError(f"there is no file {self.folder / source}")
            with io.FileIO(path) as file:
                return file.read()
        if isinstance(source, bytes) or _is_pillows(source):
            return source
        array = widened(np.asarray(untensored(source)))
        if array.ndim not in (2, 3) or array.dtype.kind not in "biuf" or not array.size:
            raise ValueError("the cell is empty, or holds something else")
        if not np.isfinite(array).all():
            raise ValueError("it holds a gap or an infinite number")
        return array

    @staticmethod
    def _opened(content: Any) -> Image:
        from PIL import Image

        if isinstance(content, np.ndarray):
            return _from_array(content)
        if not isinstance(content, bytes):
            return content
        try:
            return Image.open(io.BytesIO(content), formats=_FORMATS)
        except Image.UnidentifiedImageError:
            raise ValueError("it is damaged, or no image") from None
        except Image.DecompressionBombError:
            raise ValueError("it has too many pixels") from None

    @contextmanager
    def _naming(self, row: int) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, SyntaxError, EOFError, struct.error) as error:
            source = _source(self._cells[row])
            name = f" {str(source)!r}" if isinstance(source, str | PurePath) else ""
            place = f"{row_name(self.series, row)} of the {self.part}"
            raise InputError(
                f"The image{name} (column {shown(self.name)}, {place}) cannot be read: {error}. "
                "Replace it, or leave it out."
            ) from None


def _source(cell: Any) -> Any:
    """The cell, or what it holds if it is an image of a Hugging Face data set."""
    return (cell.get("bytes") or cell.get("path")) if isinstance(cell, dict) else cell


def _is_pillows(cell: Any) -> bool:
    return hasattr(cell, "getbands")


def _plain(image: Image) -> Image:
    """Upright, on white where it is transparent, and as grey or RGB bytes."""
    from PIL import Image, ImageOps

    image.load()
    if image.getexif():
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # converting would cut off all above 255
        return _from_array(np.asarray(image))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _from_array(pixels: Array) -> Image:
    """Bytes as they are, and other numbers from their least to their greatest."""
    from PIL import Image

    if pixels.ndim == 3 and pixels.shape[2] not in (1, 3, 4):
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.ndim == 3 and pixels.shape[2] not in (3, 4):
        pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels.mean(axis=2)
    if pixels.dtype != np.uint8:
        above = pixels.astype(np.float64) - pixels.min()
        pixels = np.round(255 * above / (above.max() or 1)).astype(np.uint8)
    return Image.fromarray(pixels)
