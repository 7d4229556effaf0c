import csv
import io

import numpy as np
import pyarrow.parquet as pq
import pytest

from engine.errors import SlideScoutError
from engine.exchange.table_export import to_csv, write_table
from engine.exchange.tables import read_label_table


def cells(rows):
    return list(csv.reader(io.StringIO(to_csv(rows).removeprefix("\ufeff"), newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "＝1"])
def test_formulas_stay_text(text):
    assert cells([{text: text}]) == [[f"'{text}"], [f"'{text}"]]


def test_numbers_and_plain_text_are_untouched():
    row = [-1, -2.5e-9, np.float32(-0.1), "-3.5", 'a,"b"\nc', None, np.nan, np.array([-1, 2])]
    written = cells([{f"c{n}": value for n, value in enumerate(row)}])[1]
    assert written == ["-1", "-2.5e-09", "-0.1", "-3.5", 'a,"b"\nc', "", "", "[-1, 2]"]


def test_a_csv_is_marked_as_utf8_and_reads_back_as_labels(tmp_path):
    path = tmp_path / "out.csv"
    write_table([{"slide_id": "007"}, {"slide_id": "é", "label": "+ve"}], path)
    assert path.read_bytes() == "slide_id,label\r\n007,\r\né,'+ve\r\n".encode("utf-8-sig")
    read = [(row.names, row.labels.label) for row in read_label_table(path).rows]
    assert read == [(("007",), None), (("é",), "+ve")]


def test_parquet_keeps_text_and_vectors(tmp_path):
    vectors = np.array([[0.5, -1], [2, 3]], dtype=np.float16)
    rows = [{"id": "=a", "vector": vectors[0], "mpp": 0.25}, {"id": "007", "vector": vectors[1]}]
    write_table(iter(rows), tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == [
        {"id": "=a", "vector": [0.5, -1], "mpp": 0.25},
        {"id": "007", "vector": [2, 3], "mpp": None},
    ]


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(table, file):
        file.write(b"PAR1")
        raise OSError(28, "No space left on device")

    path = tmp_path / "out.parquet"
    path.write_text("old")
    monkeypatch.setattr(pq, "write_table", fill_the_disk)
    with pytest.raises(SlideScoutError, match=r"out\.parquet.*No space left"):
        write_table([{"a": 1}], path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_other_kinds_are_refused(tmp_path):
    with pytest.raises(SlideScoutError, match=r"\.csv or \.parquet"):
        write_table([], tmp_path / "out.xlsx")
