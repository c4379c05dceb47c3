"""From the cells of a training file and a test file to frames with matching columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import pandas as pd
import pyarrow as pa

from apportion.core.columns import row_name
from apportion.core.errors import InputError, listing, option
from apportion.data.labels import labels_from_text
from apportion.files.cells import Cells
from apportion.files.column_types import Part, Typist
from apportion.files.options import (
    AS_STORED,
    Contents,
    ReadOptions,
    Roles,
    Split,
    find_name,
    require_name,
)
from apportion.files.parquet import is_period

#: Where a column is: its name in each file that holds it.
_Places = Mapping[Cells, str]


def to_frames(files: Sequence[Cells], roles: Roles, options: ReadOptions) -> Contents:
    """The training rows of the first file, and the test rows of the second if there is one."""
    roles = _with_index(files, roles)
    for file in files:
        _spell_periods(file, roles)
    label = _label_places(files, roles)
    named = {key: _places(name, _holder(key, files, roles)) for key, name in roles.named.items()}
    features = {name: _places(name, files) for name in _feature_names(files, roles, options)}
    declared = {require_name(n, features, files[0].path, "feature") for n in roles.categories}
    parts = {name: _parts(places) for name, places in features.items()}
    typist = Typist(options, [part for column in parts.values() for part in column])

    def feature(name: str) -> dict[Cells, pa.Array]:
        if name not in declared:
            return _typed(features[name], parts[name], typist.feature)
        columns = _typed(features[name], parts[name], typist.text)
        return {file: column.dictionary_encode() for file, column in columns.items()}

    X = {find_name(name, options.habits) or name: feature(name) for name in features}
    y = _labels(label, typist, roles.task)
    readers = {"ids": typist.id, "groups": typist.name}
    readers["tiers"] = typist.calendar if roles.tiers_by_period else typist.tier
    others = {
        key: _with_role(key, at, readers.get(key, typist.feature)) for key, at in named.items()
    }

    def table(file: Cells) -> Split:
        return Split(
            _frame({name: column[file] for name, column in X.items()}, file),
            y.get(file),
            {k: _series(c[file], named[k][file], file) for k, c in others.items() if file in c},
        )

    notes = [note for file in files for note in file.notes]
    test = table(files[1]) if files[1:] else None
    habits = {name: typist.habit(name) for name in X} | typist.habits
    habits |= AS_STORED if options.as_stored else {}
    return Contents(table(files[0]), test, [*notes, *dict.fromkeys(typist.notes)], habits)


def _with_index(files: Sequence[Cells], roles: Roles) -> Roles:
    """A pandas index that no flag names is no feature, and gives the ids if it can."""
    train, (holder,) = files[0], _holder("ids", files, roles)
    given = [roles.label, *roles.named.values(), *roles.ignore, *roles.categories]
    taken = {find_name(name, train.columns) for name in given if name}
    if not (free := [name for name in train.pandas_index if name not in taken]):
        return roles
    train.notes.append(f"The index of {train.path} ({listing(free)}) is no feature.")
    if "ids" not in roles.named and holder.pandas_index == free[:1]:
        ids = _series(holder.columns[free[0]], free[0], holder)
        if ids.is_unique and not ids.hasnans:
            return replace(roles, named={**roles.named, "ids": free[0]})
    return replace(roles, ignore=[*roles.ignore, *free])


def _spell_periods(file: Cells, roles: Roles) -> None:
    """Periods become their names, such as 2024Q1, which keep their order; as features, dates."""
    named = {key: name for key, name in roles.named.items() if key != "tiers"}
    tiers = None if roles.tiers_by_period else roles.named.get("tiers")
    given = [roles.label, tiers, *named.values(), *roles.categories]
    names = {find_name(name, file.columns) for name in given if name}
    for name, column in file.columns.items():
        if is_period(column):
            periods = _series(column, name, file)
            if name in names:
                cells = pd.Categorical(periods, ordered=True).rename_categories(str)
                is_tier = tiers is not None and find_name(tiers, file.columns) == name
                cells = cells if is_tier else cells.astype(object)
            else:
                cells = periods.dt.to_timestamp()
            file.columns[name] = pa.chunked_array([pa.array(cells, from_pandas=True)])


def _label_places(files: Sequence[Cells], roles: Roles) -> _Places:
    if roles.label is None:
        raise InputError(
            f"Name the column to predict with {option('label')}. "
            f"{files[0].path} has {listing(files[0].columns, 20)}."
        )
    places = _places(roles.label, files[:1] if roles.predicting else files)
    for file in files:
        if file.index.empty:
            raise InputError(f"{file.path} has a header and no rows. Name a file with rows.")
    return places


def _labels(places: _Places, typist: Typist, task: str | None) -> dict[Cells, pd.Series]:
    parts = _parts(places)
    habit = typist.habit(next(iter(places.values())))
    as_typed = habit.get("kind") == "text"
    typed = _typed(places, parts, typist.text if as_typed else typist.label)
    y, *y_test = (_series(column, places[file], file) for file, column in typed.items())
    if not as_typed and any(_is_text(typed[part.file]) for part in parts):
        y, *y_test = labels_from_text(y, y_test[0] if y_test else None, task)
    if pd.api.types.is_string_dtype(y):
        habit.setdefault("kind", "text")
    return dict(zip(places, [y, *y_test], strict=False))


def _places(name: str, files: Sequence[Cells]) -> _Places:
    return {file: require_name(name, file.columns, file.path) for file in files}


def _holder(keyword: str, files: Sequence[Cells], roles: Roles) -> Sequence[Cells]:
    return files[-1:] if keyword == "test_weights" or roles.predicting else files[:1]


def _feature_names(files: Sequence[Cells], roles: Roles, options: ReadOptions) -> list[str]:
    train = files[0]
    for name in () if options.habits else roles.ignore:  # a later file may lack them
        if not find_name(name, files[-1].columns):
            require_name(name, train.columns, train.path)
    given = [roles.label, *roles.named.values(), *roles.ignore]
    taken = {find_name(name, train.columns) for name in given if name}
    names = [name for name in train.columns if name not in taken]
    if unnamed := [name for name in names if name in train.unnamed]:
        first = train.columns[unnamed[0]].is_valid().index(True).as_py()
        raise InputError(
            f"{train.path} has values under no name, in its {unnamed[0]}, first in "
            f"{row_name(train, first)}. Name it in the header, "
            f"or give {option('ids', unnamed[0])} or {option('ignore', unnamed)}."
        )
    if not names:
        raise InputError(f"{train.path} has no columns left for features. Keep at least one.")
    return names


def _parts(places: _Places) -> list[Part]:
    """The column's parts that need a type. Text stays text beside a file that stores it as such."""
    if any(file.typed and _is_text(file.columns[name]) for file, name in places.items()):
        return []
    return [Part(file, name, file.columns[name]) for file, name in places.items() if not file.typed]


def _typed(
    places: _Places, parts: Sequence[Part], read: Callable[[Sequence[Part]], list[pa.Array]]
) -> dict[Cells, pa.Array]:
    stored = {file: file.columns[name] for file, name in places.items()}
    typed = read(parts) if parts else []
    return stored | {part.file: column for part, column in zip(parts, typed, strict=True)}


def _with_role(
    keyword: str, places: _Places, read: Callable[[Sequence[Part]], list[pa.Array]]
) -> dict[Cells, pa.Array]:
    ((file, name),) = places.items()
    column = file.columns[name]
    if pa.types.is_nested(column.type):
        raise InputError(f"Column {name!r} of {file.path} holds collections. Give one value a row.")
    if _is_bytes(column):
        return {file: pa.array([cell and cell.hex() for cell in column.to_pylist()], pa.string())}
    # Tiers stored as text may be dates or numbers, and a float would round a long decimal id.
    text_tiers = keyword == "tiers" and _is_text(column) and not _is_category(column)
    if file.typed and (text_tiers or pa.types.is_decimal(column.type)):
        text = column.cast(pa.large_string()).combine_chunks()
        return _typed(places, [Part(file, name, text)], read)
    return _typed(places, _parts(places), read)


def _frame(columns: Mapping[str, pa.Array], file: Cells) -> pd.DataFrame:
    plain = {name: _for_pandas(column) for name, column in columns.items()}
    frame = pa.table(plain).to_pandas(date_as_object=False)
    frame.index = file.index
    return frame


def _for_pandas(column: pa.Array) -> pa.Array:
    if pa.types.is_time(column.type):
        return column.cast(pa.time64("us"), safe=False).cast(pa.int64()).cast(pa.duration("us"))
    rare = pa.types.is_decimal(column.type) or pa.types.is_float16(column.type)
    return column.cast(pa.float64()) if rare else column


def _series(column: pa.Array, name: str, file: Cells) -> pd.Series:
    return _frame({name: column}, file)[name]


def _is_category(column: pa.Array) -> bool:
    return pa.types.is_dictionary(column.type)


def _is_bytes(column: pa.Array) -> bool:
    kind = column.type
    return kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind)


def _is_text(column: pa.Array) -> bool:
    kind = column.type.value_type if _is_category(column) else column.type
    return kind in (pa.string(), pa.large_string())
