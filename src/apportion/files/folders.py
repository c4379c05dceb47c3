"""Folders as input: of Parquet files, or of images with a subfolder for each class."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from apportion.core.arrays import Array, Ints
from apportion.core.errors import InputError, listing
from apportion.core.printing import counted
from apportion.core.storage import PathLike, as_path
from apportion.files.options import FOLDER, PARQUET, is_image_name
from apportion.files.spelling import encodable

if TYPE_CHECKING:
    import pandas as pd

    from apportion.files.cells import Cells

IMAGE, LABEL = "image", "label"  #: the columns of a folder of images
PATH = "path"  #: and the name of its index
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}


def read_images(folder: PathLike) -> tuple[pd.DataFrame, pd.Series]:
    """The features and labels of a folder of images that has a subfolder for each class.

    Parameters
    ----------
    folder : path
        Hidden files, files that are no images, and those in no subfolder are skipped. A warning
        counts them.

    Returns
    -------
    X : data frame
        One column, ``image``, with each file's absolute path. No image is opened yet.
    y : series
        The subfolders' names. Both are indexed by the paths within the folder, in their order.

    Examples
    --------
    >>> import pathlib, PIL.Image, apportion as ap
    >>> for label, grey in [("dark", 10), ("dark", 30), ("light", 240)]:
    ...     pathlib.Path("shades", label).mkdir(parents=True, exist_ok=True)
    ...     PIL.Image.new("L", (8, 8), grey).save(f"shades/{label}/{grey}.png")
    >>> X, y = ap.read_images("shades")
    >>> y.to_dict()
    {'dark/10.png': 'dark', 'dark/30.png': 'dark', 'light/240.png': 'light'}
    """
    import warnings

    import pandas as pd

    root = as_path(folder)
    if not root.is_dir():
        raise InputError(f"{folder} is no folder. Name one with a subfolder for each class.")
    cells = image_cells(root)
    for note in cells.notes:
        warnings.warn(note, stacklevel=2)
    paths = pd.DataFrame(
        {IMAGE: [str(root.absolute() / name) for name in cells.index]}, cells.index
    )
    return paths, pd.Series(cells.columns[LABEL].to_pylist(), cells.index, name=LABEL)


def image_cells(folder: Path) -> Cells:
    """A row for each image: its path within the folder, and its subfolder as the label."""
    import pandas as pd
    import pyarrow as pa

    from apportion.files.cells import Cells

    found = _files(folder)
    names = list(filter(_is_labelled_image, found))
    if not names:
        raise InputError(
            f"{folder} holds no images in subfolders. Put each class's images in a subfolder "
            "named after it, or list their paths and labels in a table."
        )
    labels = [name.partition("/")[0] for name in names]
    if {label.lower() for label in labels} <= _SPLITS and all(n.count("/") > 1 for n in names):
        raise InputError(
            f"{folder} holds {listing(dict.fromkeys(labels))}, which are no classes. Name the "
            "subfolder with the training images."
        )
    if odd := [name for name in names if name != encodable(name)]:
        raise InputError(f"The name of {odd[0]!r} in {folder} is not UTF-8. Rename the file.")
    columns = {IMAGE: pa.array(names, pa.string()), LABEL: pa.array(labels, pa.string())}
    cells = Cells(folder, columns, pd.Index(names, name=PATH), typed=True)
    if strays := [name for name in found if not _is_labelled_image(name)]:
        cells.notes.append(
            f"Skipped {counted(len(strays), 'file')} of {folder} "
            f"({listing(strays, 3)}): hidden, no image, or in no subfolder."
        )
    return cells


def as_queued(
    X: Any, ids: Array, id_name: str, rows: Ints | slice = slice(None)
) -> tuple[dict[str, pd.Series], str]:
    """The columns that a queue shows otherwise than `X` holds them, and the name of its ids.

    A folder's images are named by their paths within it. Another folder may have the same paths,
    or this one may move, so each is shown as its checksum.
    """
    from apportion.files.resaved import as_text

    is_folder = hasattr(X, "iloc") and X.index.name == PATH and IMAGE in getattr(X, "columns", ())
    if not (is_folder and any(is_image_name(str(first)) for first in X[IMAGE].iloc[:1])):
        return {}, id_name
    folder = X.attrs.get(FOLDER, "")
    checksums = X[IMAGE].iloc[rows].map(lambda path: as_text(Path(folder, path).read_bytes()))
    return {IMAGE: checksums}, PATH if ids.tolist() == X.index.tolist() else id_name


def folder_format(folder: Path) -> str:
    """Either "images" or "parquet folder"."""
    names = _files(folder)
    if not any(map(_is_labelled_image, names)) and any(map(_is_part, names)):
        return "parquet folder"
    if not any(map(is_image_name, names)):
        raise InputError(
            f"{folder} is a folder without images or Parquet files. Name a file with a table."
        )
    return "images"


def member_files(folder: Path) -> list[Path]:
    """The files whose rows the folder holds, in the order of the rows."""
    wanted = _is_labelled_image if folder_format(folder) == "images" else _is_part
    return [folder / name for name in _files(folder) if wanted(name)]


def _files(folder: Path) -> list[str]:
    """All paths within it, sorted. A link to a folder is followed unless it leads in a circle."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read ({error.strerror}). Allow it.")

    names = []
    for place, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        within = Path(place).relative_to(folder)
        above = {(folder / parent).resolve() for parent in (within, *within.parents)}
        folders[:] = [name for name in folders if Path(place, name).resolve() not in above]
        start = f"{within.as_posix()}/" if within.parts else ""
        names += [start + name for name in files]
    return sorted(names)


def _is_labelled_image(name: str) -> bool:
    hidden = "/." in f"/{name}" or "__MACOSX/" in name
    return "/" in name and is_image_name(name) and not hidden


def _is_part(name: str) -> bool:
    """Writers keep logs and unfinished parts under names that start with _ or a full stop."""
    hidden = any(step.startswith((".", "_")) and "=" not in step for step in name.split("/"))
    return name.lower().endswith(PARQUET) and not hidden
