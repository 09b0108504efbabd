import gzip
import subprocess
import sys
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from jhofd import read_table

PLAIN = "a,site,y\n1.5,New York,10\n-2.25,Köln,20\n3,New York,30\n"
ROWS = [[1.5, "New York", 10], [-2.25, "Köln", 20], [3, "New York", 30]]
BODY = PLAIN.partition("\n")[2]


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "t.csv", **options)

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
        "% " + PLAIN.replace("New York", '"New York"').replace(",", "   "),
        "% Model,beam\n% " + PLAIN,
        "# setting = 1\n" * 150 + PLAIN,
        '"Results"\n"low","high","step"\n"-9","9","1"\n' + PLAIN,
        PLAIN.replace("20\n", "20\n#restart\na,site,y\n"),
        PLAIN.replace("y\n", "y\n---,---,---\n").replace(",", " | "),
        PLAIN.replace("1.5", "1.5D+00").replace("-2.25", "-.225d1"),
        PLAIN.replace("ö", "o\u0308"),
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
        ("#,a,b,y\n0,1.5,2\n1,2.5,3\n", "line 1 has 4 fields but the rows below have 3"),
        ("# , a, b, y\n0,1.5,2\n1,2.5,3\n", "line 1 has 4 fields but the rows below have 3"),
        ("a,b\n0.5,1.5,2\n1.5,2.5,3\n", "line 1 has 2 fields but the rows below have 3"),
        ('a,s,y\n1,x,2\n3,",4\n5,",6\n', "line 3 opens a quote"),
        ('a,y\n0.5,1\n"1,234",2\n', "'a', line 3.*decimals or thousands"),
        (PLAIN + '4,"Oslo,40\n5,Rome,50\n', "line 5 opens a quote"),
        (PLAIN + '4,"Oslo,40\n5,"Rome,50\n', "line 5 opens a quote"),
        ("a\ty\n1,234\t1\n900\t2\n", "'a', line 2.*decimals or thousands"),
        ("a;y\n0,5;1,5\n1.234;2,5\n", "'a', line 3.*decimals or thousands"),
        ("a;y\n1.867;1\n536;2\n", "'a', line 2.*decimals or thousands"),
        ("a,a,y\n1,2,3\n", "2 columns are named 'a'"),
        ("site,y\nOslo,1\nRome,2\nTotal,3\n", "line 4 is a summary row"),
    ],
)
def test_ambiguous_files_are_refused(read, text, message):
    with pytest.raises(ValueError, match=f"t.csv: .*{message}"):
        read(text)


def test_a_first_column_named_like_a_comment(read):
    assert list(read("#,a,y\n0,1.5,2\n1,2.5,3\n")) == ["#", "a", "y"]


def test_only_the_last_comment_can_hold_names(read):
    assert list(read("# type: matrix\n# rows: 2\n1.5 2.5\n3.5 4.5\n")) == ["x1", "x2"]


def test_row_names_with_no_name_of_their_own(read):
    with pytest.warns(UserWarning, match="first column is taken as row names"):
        table = read('"a" "y"\n"1" 0.5 2\n"2" 1.5 3\n')
    assert table.to_dict("list") == {"unnamed1": [1, 2], "a": [0.5, 1.5], "y": [2, 3]}


@pytest.mark.parametrize("units", ["m,,kN", "-,-,[kN]"])
def test_a_row_of_units(read, units):
    with pytest.warns(UserWarning, match="line 2 was skipped as a row of units"):
        table = read(f"a,b,y\n{units}\n1.5,2,3\n2.5,3,4\n")
    assert table.to_dict("list") == {"a": [1.5, 2.5], "b": [2, 3], "y": [3, 4]}


@pytest.mark.parametrize("failed", ["1,2,3\nerror,crash,timeout\n", "1,failed,failed\n1,2,3\n"])
def test_a_failed_run_is_neither_names_nor_units(read, failed):
    table = read(f"a,b,y\n{failed}" + "4,5,6\n" * 3)
    assert (list(table), len(table)) == (["a", "b", "y"], 5)


def test_one_column_of_decimal_commas_or_two_of_whole_numbers(read):
    with pytest.warns(UserWarning, match="read as two columns"):
        assert read("1,5\n2,25\n").shape == (2, 2)
    assert list(read("1,5\n2,25\n", decimal=",")["x1"]) == [1.5, 2.25]


def test_labels_alone_need_no_header(read):
    assert list(read("yes\nno\nyes\n")["x1"]) == ["yes", "no", "yes"]


@pytest.mark.parametrize(
    "text",
    [
        'a,b\n"1,213.66","1,234"\n900,12\n',
        "a;b\n1.213,66;1.234\n900;12\n",
        "a;b\n1\u202f213,66;1 234\n900;12\n",
        "a\tb\n1'213.66\t1'234\n900\t12\n",
    ],
)
def test_thousands(read, text):
    assert read(text).to_dict("list") == {"a": [1213.66, 900], "b": [1234, 12]}


def test_every_digit_is_read(read):
    table = read("a,id\n0.000000000000000001234,9007199254740993\n0.1,1\n")
    assert table.to_dict("list") == {"a": [1.234e-18, 0.1], "id": [9007199254740993, 1]}


def test_codes_booleans_and_dates(read):
    table = read(
        "zip,on,iso,day,doubt\n"
        + "10115,true,2024-01-31,31/01/2024,01/02/2024\n" * 200
        + "02017,FALSE,2024-02-01T01:00+01:00,01/02/2024,02/02/2024\n"
    )
    day = pd.Timestamp(2024, 2, 1)
    assert table.iloc[-1].tolist() == ["02017", False, day, day, "02/02/2024"]


def test_a_quoted_field_may_hold_anything(read):
    table = read('a,y,note\n1,2,"one, two,\n\n# three, four, five"\n3,4,x\n')
    assert table["note"].to_dict() == {2: "one, two, # three, four, five", 5: "x"}


@pytest.mark.parametrize(
    ("text", "options", "columns"),
    [
        ("a:y\n1:2\n", {"sep": ":"}, {"a": [1], "y": [2]}),
        ("y\n1,5\n2,5\n", {"sep": "tab"}, {"y": [1.5, 2.5]}),
        ("a;y\n1,234;1\n900;2\n", {"decimal": ","}, {"a": [1.234, 900], "y": [1, 2]}),
        ("a;y\n1,234;1\n900;2\n", {"decimal": "."}, {"a": [1234, 900], "y": [1, 2]}),
        ("x,y\n5,7\n1,2\n", {"header": 2}, {"5": [1], "7": [2]}),
        ("@ a\n@ b c\n1,2\n3,4\n", {"header": 0, "sep": ","}, {"x1": [1, 3], "x2": [2, 4]}),
    ],
)
def test_options_overrule_the_guess(read, text, options, columns):
    assert read(text, **options).to_dict("list") == columns


@pytest.mark.parametrize("options", [{"sep": "::"}, {"decimal": ""}, {"header": -1}, {"header": 9}])
def test_bad_options(read, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        read(PLAIN, **options)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip"])
def test_compressed_files(tmp_path, suffix):
    pd.DataFrame(ROWS).set_axis(list("abc"), axis=1).to_csv(tmp_path / f"t.{suffix}", index=False)
    assert read_table(tmp_path / f"t.{suffix}").to_numpy().tolist() == ROWS


def test_a_compressed_file_that_was_cut_short(tmp_path):
    (tmp_path / "t.gz").write_bytes(gzip.compress(PLAIN.encode())[:-12])
    with pytest.raises(ValueError, match=r"t\.gz: .*ended"):
        read_table(tmp_path / "t.gz")


def test_npy(tmp_path):
    np.save(tmp_path / "t.npy", [1.5, 2.5])
    assert read_table(tmp_path / "t.npy").to_dict() == {"x1": {1: 1.5, 2: 2.5}}
    np.save(tmp_path / "t.npy", np.array([(1, 2.5)], [("a", int), ("y", float)]))
    assert read_table(tmp_path / "t.npy").to_dict("list") == {"a": [1], "y": [2.5]}
    np.save(tmp_path / "t.npy", np.array([{}]))
    with pytest.raises(ValueError, match="pickle"):
        read_table(tmp_path / "t.npy")


def test_reading_needs_no_jax():
    code = "import sys, jhofd; jhofd.read_table; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_a_formula_with_no_stored_value(tmp_path):
    with pytest.raises(ValueError, match="cell B3 holds a formula with no stored value"):
        read_table(workbook(tmp_path / "t.xlsx", data=[["a", "y"], [1, 2], [2, "=A3*2"]]))


def test_merged_cells(tmp_path):
    path = workbook(tmp_path / "t.xlsx", data=[["Runs"], ["site", "y"], ["a", 1.234], [None, 536]])
    book = openpyxl.load_workbook(path)
    for span in ("A1:B1", "A3:A4"):
        book["data"].merge_cells(span)
    book.save(path)
    assert read_table(path).to_dict("list") == {"site": ["a", "a"], "y": [1.234, 536]}
    book["data"].append([7])
    book["data"].merge_cells("A5:B5")
    book.save(path)
    with pytest.raises(ValueError, match="A5:B5 are merged"):
        read_table(path)


def test_a_parquet_index_that_is_also_a_column(tmp_path):
    table = pd.DataFrame(ROWS, columns=["a", "site", "y"])
    table.set_index("a", drop=False).to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").to_numpy().tolist() == ROWS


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


@pytest.mark.parametrize(
    "name", ["t.xlsx", "t.xls", "t.parquet", "t.csv", "t.npy", "t.gz", "t.zip"]
)
def test_damaged_files(tmp_path, name):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(2000))
    with pytest.raises(ValueError, match=name):
        read_table(tmp_path / name)
