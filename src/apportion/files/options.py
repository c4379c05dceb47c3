"""What the reader is told and what it returns. Names match whatever their case and spacing."""

import difflib
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from apportion.core.errors import InputError, listing

#: What files showed about each column: its "kind", and any "decimal", "unit" or "date_order".
Schema: TypeAlias = dict[str, dict[str, str]]
#: In a schema, under no column's name. Streams that were begun without it go on as they began:
#: with a Parquet index as a feature, periods as numbers, and ids in one normal form.
AS_STORED: Schema = {"": {"names": "as stored"}}
TABLES = (".csv", ".parquet", ".json")  #: the endings of the tables that are written
PARQUET = (".parquet", ".pq")
#: Pillow's format for each ending of an image. It is let open no other: some run programs.
IMAGE_FORMATS = {
    ".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".gif": "GIF", ".bmp": "BMP", ".webp": "WEBP",
    ".tif": "TIFF", ".tiff": "TIFF", ".pgm": "PPM", ".ppm": "PPM",
}  # fmt: skip
FOLDER = "apportion.folder"  #: among a frame's `attrs`: where its relative paths start
#: The full-width letters, digits and signs that East Asian keyboards type.
_NARROWED = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read the training and test files."""

    encoding: str = "utf-8"
    header: bool | None = None  #: whether a row names the columns; unless stated, one must seem to
    sheet: str | None = None
    test_sheet: str | None = None
    decimal: str | None = None  #: "point" or "comma", for numbers that read both ways
    date_order: str | None = None  #: "dmy", "mdy" or "ymd", for dates that read several ways
    schema: Schema = field(default_factory=dict)  #: of earlier files with the same columns

    @property
    def as_stored(self) -> bool:
        """Whether `AS_STORED` holds for these files."""
        return not self.schema or AS_STORED.keys() <= self.schema.keys()


@dataclass(frozen=True)
class Roles:
    """What columns are for, as the user typed their names."""

    label: str | None
    #: By the keyword they fill: "ids", "groups", "tiers", "order_weights" or "test_weights".
    named: Mapping[str, str] = field(default_factory=dict)
    ignore: Sequence[str] = ()
    categories: Sequence[str] = ()  #: features to take as typed, whatever they look like
    text: Sequence[str] = ()  #: the same, of free text
    tiers_by_period: bool = False
    task: str | None = None  #: if the user stated it
    predicting: bool = False  #: whether the test rows need no label, and are those that ids name
    needs_label: bool = True  #: a model that is already fitted needs none


@dataclass(frozen=True, eq=False)
class FileRows:
    """Training or test rows. Frames and their columns are indexed by "line" or "row"."""

    X: Any  #: a frame, or an array from an npz file
    y: Any
    named: Mapping[str, Any]  #: those of `Roles.named` that belong to these rows; any "test_ids"


@dataclass(frozen=True, eq=False)
class Tables:
    """All that was read."""

    train: FileRows
    test: FileRows | None
    notes: Sequence[str] = ()
    schema: Schema = field(default_factory=dict)
    text: Sequence[str] = ()  #: `Roles.text`, as the frames name them


def require_distinct(names: Sequence[str], path: Path) -> None:
    """Refuse a header that repeats a name."""
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{path} has several columns named {listing(twice)}. Give each its own name."
        )


def is_image_name(name: str) -> bool:
    """Whether a file's name ends as an image's does."""
    return name.lower().endswith(tuple(IMAGE_FORMATS))


def tidy(name: str) -> str:
    """A header cell on one line, without padding."""
    return " ".join(name.split())


def fold(name: str) -> str:
    """A name without the case, width and spacing that people do not mean."""
    if not name.isascii():
        name = unicodedata.normalize("NFC", name).translate(_NARROWED)
    return tidy(name.casefold())


def find_name(name: str, names: Collection[str]) -> str | None:
    """The one of `names` that a user means."""
    if name in names:
        return name
    alike = [other for other in names if fold(other) == fold(name)]
    return alike[0] if len(alike) == 1 else None


def require_name(name: str, names: Collection[str], path: Path, kind: str = "column") -> str:
    """The one of `names` that a user means, or a refusal that shows what there is."""
    if (found := find_name(name, names)) is not None:
        return found
    near = difflib.get_close_matches(name, names, n=1)
    guess = f" Did you mean {near[0]!r}?" if near else ""
    shortened = (other[:60] for other in names)
    raise InputError(f"{path} has no {kind} {name!r}.{guess} It has {listing(shortened, 20)}.")
