from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from jhofd._io.reading import read_table

PLAIN = "a,site,y\n1.5,New York,10\n-2.25,Köln,20\n3,New York,30\n"
ROWS = [[1.5, "New York", 10], [-2.25, "Köln", 20], [3, "New York", 30]]
BODY = PLAIN.partition("\n")[2]


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "t.csv")

    return read


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        page = book.create_sheet(name)
        for row in rows:
            page.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.rstrip(),
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " , "),
        PLAIN.replace(",", "|"),
        PLAIN.replace("20\n", "20\n# a second batch, from May\n") + "# end\n",
        PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace(",", "\t").replace(".", ","),
        PLAIN.replace("\n", ",\n"),
        PLAIN.replace("0\n", "0,\n"),
        PLAIN.replace("20\n", "20,,\n \n,,\n"),
        PLAIN.replace("-", "\u2212"),
        PLAIN.replace("1.5", '"1,5"').replace("-2.25", '"-2,25"'),
        PLAIN.replace("New York", '"New York"').replace(",", " \t  "),
        "# " + PLAIN,
        "# " + PLAIN.replace("New York", '"New York"').replace(",", " "),
        "Results, first, run\n\n" + PLAIN,
        PLAIN.replace("New York", '"New York"').replace(",", " ").replace(".", ","),
        "Results, 2024\n\n" + PLAIN,
        "Results,,\nRows,3,\n,,\nInputs,,Output\n" + PLAIN,
        "sep=;\n" + PLAIN.replace(",", ";"),
    ],
)
def test_spellings_of_one_table(read, text):
    table = read(text)
    assert list(table.columns) == ["a", "site", "y"]
    assert table.to_numpy().tolist() == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("header", ["T (°C);Größe;y", "µ;é;y", "débit;durée;coût"])
def test_encodings(read, header, encoding):
    assert list(read(header + "\n1;2;3" * 50, encoding).columns) == header.split(";")


@pytest.mark.parametrize("above", ["", "Results\n", "# made by a script, today\n"])
def test_no_header(read, above):
    table = read(above + BODY)
    assert list(table.columns) == ["x1", "x2", "x3"]
    assert table.to_numpy().tolist() == ROWS


def test_gaps_in_the_first_row_do_not_make_it_a_header(read):
    np.testing.assert_equal(read("1,,\n4,5,6\n7,8,9\n")["x1"].to_numpy(), [1, 4, 7])
    np.testing.assert_equal(read("? 2\n4 5\n7 8\n")["x1"].to_numpy(), [np.nan, 4, 7])


@pytest.mark.parametrize("header", ["850,852,855,fat", "0,1,2,3", "id,2019,2020,2021"])
def test_numbers_as_names(read, header):
    table = read(header + "\n.5,.25,.5,.1\n.3,.2,.4,.6\n.1,.9,.4,.2\n")
    assert list(table.columns) == header.split(",")
    assert len(table) == 3


@pytest.mark.parametrize("names", [range(400, 520, 10), np.arange(12, 0, -1) / 8])
def test_many_ordered_numbers_are_names_and_few_are_in_doubt(read, rng, names):
    def text(columns, header=True):
        table = pd.DataFrame(rng.normal(size=(30, columns)), columns=names[:columns])
        return table.to_csv(index=False, header=header)

    assert read(text(12)).shape == (30, 12)
    with pytest.raises(ValueError, match="line 1 holds ordered numbers"):
        read(text(4))
    assert all(len(read(text(3, header=False))) == 30 for _ in range(20))


def test_decimal_commas_between_spaces(read):
    assert read("a y\n1,5 2,5\n3,5 4,5\n").to_dict("list") == {"a": [1.5, 3.5], "y": [2.5, 4.5]}


@pytest.mark.parametrize("shape", [(6, 3), (6,)])
def test_salib_files(tmp_path, shape):
    values = np.random.default_rng(0).normal(size=shape)
    values[[0, 3]] = np.nan  # failed runs must keep their rows, or X and Y would shift
    np.savetxt(tmp_path / "values.txt", values, fmt="%.8e")
    table = read_table(tmp_path / "values.txt")
    assert table.columns[0] == "x1"
    np.testing.assert_allclose(table.to_numpy().squeeze(), values)


def test_missing_values(read):
    table = read("a,b,y\n? ,None,1\n2,NA,\n3,low,3\n")
    assert table.isna().to_numpy().tolist() == np.array([[1, 0, 0], [0, 1, 1], [0, 0, 0]]).tolist()
    assert table["a"].sum() == 5


def test_index_holds_line_numbers(read):
    table = read('Title\n\na,note,y\n1,x,2\n\n3,"two\nlines",4\n5,z,6\n')
    assert list(table.index) == [4, 6, 8]


def test_decimal_commas_below_the_sample(read):
    assert read("a;y\n" + "1;2\n" * 200 + "1,5;2\n")["a"].iloc[-1] == 1.5


def test_stray_word_leaves_the_other_cells_readable(read):
    assert list(read("a;y\nerror;1\n1,5;2\n2,5;3\n")["a"]) == ["error", "1.5", "2.5"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no data rows"),
        (PLAIN + "4,Oslo\n", "line 5 has 2 fields"),
        (PLAIN + "4,5,Oslo,40\n", "line 5 has 4 fields"),
        ("a,b\n0,1,2\n1,2\n2,3\n", "line 2 has 3 fields"),
        ("a b y\n1 2 3\n4 6\n7 8 9\n", "line 3 has 2 fields"),
        ("flow rate y\n1 2\n3 4\n", "line 1 has 3 fields"),
        ("y\n1,5\n2,5\n", "line 1 has 1 field"),
        ("1,2\n4,5,6\n7,8,9\n", "line 1 has 2 fields"),
        ("1,2,3\n.4,.5,.6\n.7,.8,.9\n", "line 1 counts up from 1"),
        ("1,oops,3\n4,5,6\n7,8,9\n", "line 1 mixes numbers with 'oops'"),
        (PLAIN + '4,"Oslo,40\n5,Rome,50\n', "line 5 opens a quote"),
        (PLAIN + '4,"Oslo,40\n5,"Rome,50\n', "line 5 opens a quote"),
        ("a\ty\n1,234\t1\n900\t2\n", "'a', line 2.*decimals or thousands"),
        ("a;y\n900;1,5\n1.234;2,5\n", "'a', line 3.*decimals or thousands"),
        ("a;y\n1.867;1\n536;2\n", "'a', line 2.*decimals or thousands"),
        ("a,a,y\n1,2,3\n", "2 columns are named 'a'"),
        ("site,y\nOslo,1\nRome,2\nTotal,3\n", "line 4 is a summary row"),
    ],
)
def test_ambiguous_files_are_refused(read, text, message):
    with pytest.raises(ValueError, match=f"t.csv: .*{message}"):
        read(text)


def test_xlsx(tmp_path):
    rows = [["Results"], [], [" a", "site ", "y"], ROWS[0], [], ["-2,25", " Köln", "20"], ROWS[2]]
    path = workbook(tmp_path / "t.XLSX", notes=[["Read me"]], data=[[None, *row] for row in rows])
    table = read_table(path)
    assert list(table.columns) == ["a", "site", "y"]
    assert list(table.index) == [4, 6, 7]
    assert table.to_numpy().tolist() == ROWS


def test_xlsx_with_two_tables(tmp_path):
    path = workbook(tmp_path / "t.xlsx", one=ROWS[:2], two=ROWS)
    with pytest.raises(ValueError, match=r"'one', 'two'.*choose one"):
        read_table(path)
    assert read_table(path, sheet="two").to_numpy().tolist() == ROWS


def test_parquet(tmp_path):
    pd.DataFrame(ROWS, columns=["a", "site", "y"]).set_index("a").to_parquet(tmp_path / "t.Parquet")
    table = read_table(tmp_path / "t.Parquet")
    assert list(table.index) == [1, 2, 3]
    assert table.to_numpy().tolist() == ROWS


def test_a_parquet_column_of_lists_is_text(tmp_path):
    pd.DataFrame({"a": [[1, 2], [3]], "y": [1, 2]}).to_parquet(tmp_path / "t.parquet")
    assert list(read_table(tmp_path / "t.parquet")["a"]) == ["[1 2]", "[3]"]


def test_a_damaged_sheet(tmp_path):
    with (
        ZipFile(workbook(tmp_path / "whole.xlsx", data=ROWS)) as whole,
        ZipFile(tmp_path / "t.xlsx", "w") as damaged,
    ):
        for name in whole.namelist():
            damaged.writestr(name, whole.read(name)[: -30 if "sheet2" in name else None])
    with pytest.raises(ValueError, match="damaged"):
        read_table(tmp_path / "t.xlsx")
    with pytest.raises(ValueError, match="only an xlsx workbook has sheets"):
        read_table(tmp_path / "t.csv", sheet="data")


@pytest.mark.parametrize("name", ["t.xlsx", "t.xls", "t.parquet", "t.csv"])
def test_damaged_files(tmp_path, name):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(2000))
    with pytest.raises(ValueError, match=name):
        read_table(tmp_path / name)
