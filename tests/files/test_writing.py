import csv
import json

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest

from apportion.cli.outputs import TABLES
from apportion.core.errors import InputError
from apportion.files.writing import check_output, write_table

READERS = {
    ".csv": lambda path: pyarrow.csv.read_csv(path).to_pandas(),
    ".parquet": pd.read_parquet,
    ".json": lambda path: pd.DataFrame(json.loads(path.read_bytes())),
}


@pytest.mark.parametrize("suffix", TABLES)
def test_values_come_back_exactly(tmp_path, suffix):
    values = [0.1 + 0.2, -1e-300 / 3, np.nan]
    frame = pd.DataFrame({"id": ["007", 'é,"\n', "x"], "value": values})
    write_table(frame, path := tmp_path / f"out{suffix}")
    pd.testing.assert_frame_equal(READERS[suffix](path), frame, check_exact=True)


def test_text_cannot_become_a_formula(tmp_path):
    formulas, harmless = ["=1+1", "+1", "-1+1", "@a", "\t=1", " =1"], ["-1.5", "a=b", "007"]
    write_table(pd.DataFrame({"=id": formulas + harmless, "value": -0.5}), tmp_path / "out.csv")
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["'=id", "value"]
    assert [row[0] for row in rows] == [f"'{text}" for text in formulas] + harmless
    assert {row[1] for row in rows} == {"-0.5"}


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "out.json").write_text("old")
    with pytest.raises(ValueError, match="JSON"):
        write_table(pd.DataFrame({"value": [1.0, np.inf]}), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_outputs_that_cannot_work_are_refused(tmp_path):
    (source := tmp_path / "in.csv").write_text("x")
    (tmp_path / "link.csv").symlink_to(source)
    causes = {"in.csv": "replace", "link.csv": "replace", "a.txt": "ending", "b/a.csv": "folder"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            check_output(tmp_path / name, TABLES, [None, source])
