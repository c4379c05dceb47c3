"""From the cells of a training file and a test file to frames with matching columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from apportion.core.columns import row_name
from apportion.core.errors import InputError, Refusals, listing, option
from apportion.files.cells import Cells
from apportion.files.column_types import (
    ColumnReader,
    FileColumn,
    Parts,
    as_text,
    numeric_labels,
    stored_text,
)
from apportion.files.delimited import read_delimited
from apportion.files.folders import image_cells
from apportion.files.json_lines import read_json_lines
from apportion.files.options import (
    AS_STORED,
    FOLDER,
    FileRows,
    ReadOptions,
    Roles,
    Tables,
    find_name,
    require_name,
)
from apportion.files.parquet import is_period, read_parquet
from apportion.files.workbook import read_workbook

_STRINGS = (pa.string(), pa.large_string())


def read_frames(paths: Sequence[tuple[Path, str]], roles: Roles, options: ReadOptions) -> Tables:
    """Training rows from the first of the paths and their formats, test rows from any second."""
    files = [read_cells(*path, roles, options, is_test=n > 0) for n, path in enumerate(paths)]
    roles = _with_test_ids(files, _with_index(files, roles))
    for file in files:
        _spell_periods(file, roles)

    # Find each column, then type it. Each step refuses all that is wrong in one message.
    label, refusals = _label_parts(files, roles), Refusals()
    named = refusals.each(
        roles.named, lambda key: _parts(roles.named[key], _holder(key, files, roles))
    )
    refusals.refuse()
    names = _feature_names(files, roles, options)
    features = refusals.each(names, lambda name: _feature_parts(name, files))
    declared = refusals.each(
        [*roles.categories, *roles.text],
        lambda name: require_name(name, names, files[0].path, "feature"),
    )
    refusals.refuse()
    texts = [declared[name] for name in roles.text]
    untyped = [part for parts in features.values() for part in _untyped(parts)]
    reader = ColumnReader(options, untyped)

    def feature(name: str) -> list[pa.Array]:
        if name in texts:
            return _typed(features[name], as_text)
        if name in declared.values():
            return [column.dictionary_encode() for column in _typed(features[name], as_text)]
        return _typed(features[name], reader.feature)

    columns = refusals.each(names, feature)
    with refusals.collected():
        y = _labels(label, reader, roles.task) if label else {}
    others = refusals.each(named, lambda key: _with_role(key, named[key][0], reader, roles))
    refusals.refuse()

    X = {find_name(name, options.schema) or name: column for name, column in columns.items()}
    rows = [
        FileRows(
            _features({name: column[number] for name, column in X.items()}, file),
            y.get(file),
            {key: column for key, column in others.items() if named[key][0].file is file},
        )
        for number, file in enumerate(files)
    ]
    notes = [*(note for file in files for note in file.notes), *dict.fromkeys(reader.notes)]
    schema = {name: reader.known(name) for name in X} | reader.schema
    texts = [find_name(name, options.schema) or name for name in texts]
    schema |= AS_STORED if options.as_stored else {}
    return Tables(rows[0], rows[1] if files[1:] else None, notes, schema, texts)


def read_cells(
    path: Path, form: str, roles: Roles, options: ReadOptions, *, is_test: bool = False
) -> Cells:
    """The table in one file or folder of this `file_format`."""
    # Rows to predict have no label to show that their names are names.
    headed = True if is_test and roles.predicting and options.header is None else options.header
    if form == "images":
        return image_cells(path)
    if form == "jsonl":
        return read_json_lines(path, options.encoding)
    if form in ("parquet", "parquet folder"):
        return read_parquet(path, options.as_stored)
    if form == "text":
        return read_delimited(path, roles.label, options.encoding, headed)
    sheet = (is_test and options.test_sheet) or options.sheet
    return read_workbook(path, roles.label, sheet, "test_sheet" if is_test else "sheet", headed)


def _with_index(files: Sequence[Cells], roles: Roles) -> Roles:
    """A pandas index that no flag names is no feature, and gives the ids if it can."""
    train, (holder,) = files[0], _holder("ids", files, roles)
    taken = _found(train, roles.label, *roles.named.values(), *roles.ignore, *roles.categories)
    taken |= _found(train, *roles.text)
    if not (free := [name for name in train.pandas_index if name not in taken]):
        return roles
    train.notes.append(f"The index of {train.path} ({listing(free)}) is no feature.")
    if "ids" not in roles.named and holder.pandas_index == free[:1]:
        ids = _series(holder.columns[free[0]], free[0], holder)
        if ids.is_unique and not ids.hasnans:
            return replace(roles, named={**roles.named, "ids": free[0]})
    return replace(roles, ignore=[*roles.ignore, *free])


def _with_test_ids(files: Sequence[Cells], roles: Roles) -> Roles:
    """The test rows have ids too, if their file has that column."""
    name = roles.named.get("ids")
    if name and len(files) > 1 and find_name(name, files[-1].columns):
        return replace(roles, named={**roles.named, "test_ids": name})
    return roles


def _spell_periods(file: Cells, roles: Roles) -> None:
    """Periods become their names, such as 2024Q1, which keep their order; as features, dates."""
    others = [name for key, name in roles.named.items() if key != "tiers"]
    tiers = _found(file, None if roles.tiers_by_period else roles.named.get("tiers"))
    names = tiers | _found(file, roles.label, *others, *roles.categories)
    for name, column in file.columns.items():
        if is_period(column):
            periods = _series(column, name, file)
            if name in names:
                cells = pd.Categorical(periods, ordered=True).rename_categories(str)
                cells = cells if name in tiers else cells.astype(object)
            else:
                cells = periods.dt.to_timestamp()
            file.columns[name] = pa.chunked_array([pa.array(cells, from_pandas=True)])


def _label_parts(files: Sequence[Cells], roles: Roles) -> Parts:
    if roles.label is None and roles.needs_label:
        raise InputError(
            f"Name the column to predict with {option('label')}. "
            f"{files[0].path} has {listing(files[0].columns, 20)}."
        )
    labelled = files[:1] if roles.predicting else files
    parts = [] if roles.label is None else _parts(roles.label, labelled)
    for file in files:
        if file.index.empty:
            raise InputError(f"{file.path} has a header and no rows. Name a file with rows.")
    return parts


def _labels(parts: Parts, reader: ColumnReader, task: str | None) -> dict[Cells, pd.Series]:
    known = reader.known(parts[0].name)
    as_typed = known.get("kind") == "text"
    columns = _typed(parts, as_text if as_typed else reader.label)
    typed = [replace(part, cells=column) for part, column in zip(parts, columns, strict=True)]
    single = not any(pa.types.is_nested(column.type) or _is_bytes(column) for column in columns)
    if single and not as_typed and any(_is_text(part.cells) for part in _untyped(typed)):
        columns = numeric_labels(typed, task) or columns
    y = {p.file: _series(column, p.name, p.file) for p, column in zip(parts, columns, strict=True)}
    if pd.api.types.is_string_dtype(y[parts[0].file]):
        known.setdefault("kind", "text")
    return y


def _parts(name: str, files: Sequence[Cells]) -> Parts:
    found = {file: require_name(name, file.columns, file.path) for file in files}
    return [FileColumn(file, name, file.columns[name]) for file, name in found.items()]


def _feature_parts(name: str, files: Sequence[Cells]) -> Parts:
    try:
        return _parts(name, files)
    except InputError as error:
        raise InputError(f"{error} If it is no feature, give {option('ignore', [name])}.") from None


def _found(file: Cells, *names: str | None) -> set[str | None]:
    return {find_name(name, file.columns) for name in names if name}


def _holder(keyword: str, files: Sequence[Cells], roles: Roles) -> Sequence[Cells]:
    return files[-1:] if keyword.startswith("test_") or roles.predicting else files[:1]


def _feature_names(files: Sequence[Cells], roles: Roles, options: ReadOptions) -> list[str]:
    train = files[0]
    for name in () if options.schema else roles.ignore:  # a later file may lack them
        if not find_name(name, files[-1].columns):
            require_name(name, train.columns, train.path)
    taken = _found(train, roles.label, *roles.named.values(), *roles.ignore)
    names = [name for name in train.columns if name not in taken]
    if not roles.needs_label:  # a fitted model says if it misses one; the label may be among them
        names = [name for name in names if find_name(name, files[-1].columns)]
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


def _untyped(parts: Parts) -> Parts:
    """The parts that need a type. Text stays text beside a file that stores it as such."""
    stored_as_text = any(part.typed and _is_text(part.cells) for part in parts)
    return [] if stored_as_text else [part for part in parts if not part.typed]


def _typed(parts: Parts, read: Callable[[Parts], list[pa.Array]]) -> list[pa.Array]:
    untyped = _untyped(parts)
    typed = dict(zip(untyped, read(untyped), strict=True)) if untyped else {}
    return [typed.get(part, part.cells) for part in parts]


def _with_role(keyword: str, part: FileColumn, reader: ColumnReader, roles: Roles) -> pd.Series:
    """The column that fills a keyword of `Roles.named`."""
    file, name, column = part.file, part.name, part.cells
    if pa.types.is_nested(column.type):
        raise InputError(f"Column {name!r} of {file.path} holds collections. Give one value a row.")
    tier = reader.calendar if roles.tiers_by_period else reader.tier
    readers = {"ids": reader.id, "test_ids": reader.id, "groups": reader.name, "tiers": tier}
    read = readers.get(keyword, reader.feature)
    # Tiers stored as text may be dates or numbers, and a float would round a long decimal id.
    text_tiers = keyword == "tiers" and column.type in _STRINGS
    if _is_bytes(column):
        column = pa.array([cell and cell.hex() for cell in column.to_pylist()], pa.string())
    elif not part.typed or text_tiers or pa.types.is_decimal(column.type):
        (column,) = read([replace(part, cells=stored_text(column))])
    return _series(column, name, file)


def _features(columns: Mapping[str, pa.Array], file: Cells) -> pd.DataFrame:
    frame = _frame(columns, file)
    frame.attrs[FOLDER] = str(file.path if file.path.is_dir() else file.path.parent)
    return frame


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


def _is_bytes(column: pa.Array) -> bool:
    kind = column.type
    return kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind)


def _is_text(column: pa.Array) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return kind in _STRINGS
