import gzip
import io
from datetime import datetime

import pyarrow as pa
import pytest
from pyarrow import parquet

from streamjobs.errors import InputError, SettingsError
from streamjobs.inputs.files import blocks
from tests.support.inputs import baskets, read

LONG = 'order,item,note\n1,007,x\n2,7,"a, b"\n1,NA,x\n2,"café, 7"" cup",x\n'
LONG_BASKETS = [{"007", "NA"}, {"7", 'café, 7" cup'}]
ORDER_LINES = {"transaction": "order", "items": "item"}
BASKETS = 'a,007\n7,"b, c",a\nNA\n'


@pytest.fixture
def file(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def separated(text, mark):
    return text.replace(", ", "\0").replace(",", mark).replace("\0", ", ")


SAVED_OTHERWISE = {
    "as it is": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: f"\ufeff{text}",
    "no last line end": str.rstrip,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n  \n"),
    "gzip": lambda text: gzip.compress(text.encode()),
}
CSV_SAVED_OTHERWISE = SAVED_OTHERWISE | {
    "semicolons": lambda text: separated(text, ";"),
    "tabs": lambda text: separated(text, "\t"),
    "Excel's sep line": lambda text: "sep=|\n" + separated(text, "|"),
    "spaces after separators": lambda text: separated(text, ", "),
    "an empty last column": lambda text: text.replace("\n", ",\n"),
    "rows of separators": lambda text: text + ',,\n"","",""\n',
}
TABLES_SAVED_OTHERWISE = CSV_SAVED_OTHERWISE | {
    "title rows": lambda text: "Sales by order\nExported,today,by,item\n\n" + text,
    "header case and spaces": lambda text: text.replace("order,item", "Order , ITEM"),
    "a line break in a value": lambda text: text.replace("a, b", "a\n\n3,b,c\n"),
    "a padded quote": lambda text: text.replace("1,NA", '1, "NA"'),
    "joined files": lambda text: f"{text}{text}\ufeff{text}",
}


@pytest.mark.parametrize("change", TABLES_SAVED_OTHERWISE)
def test_a_long_csv_is_read_alike_however_it_was_saved(file, change):
    assert baskets(read(file(TABLES_SAVED_OTHERWISE[change](LONG)), **ORDER_LINES)) == LONG_BASKETS


@pytest.mark.parametrize("change", CSV_SAVED_OTHERWISE)
def test_a_basket_csv_is_read_alike_however_it_was_saved(file, change):
    events = read(file(CSV_SAVED_OTHERWISE[change](BASKETS)))
    assert baskets(events) == [{"a", "007"}, {"7", "b, c", "a"}, {"NA"}]


@pytest.mark.parametrize("change", SAVED_OTHERWISE)
@pytest.mark.parametrize("named", [True, False], ids=["by name", "by content"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("A.DAT", "007 7 \nNA\n"), ("a.jsonl.gz", '{"items": ["007", 7]}\n["NA"]\n')],
)
def test_line_files_are_read_alike_however_they_were_saved(file, name, text, named, change):
    path = file(SAVED_OTHERWISE[change](text), name if named else "data")
    assert baskets(read(path)) == [{"007", "7"}, {"NA"}]


@pytest.mark.parametrize("block_chars", range(16, 72, 5))
def test_the_size_of_a_block_changes_nothing(file, monkeypatch, block_chars):
    monkeypatch.setattr(blocks, "BLOCK_CHARS", block_chars)
    text = LONG.replace("a, b", "a\n3,b,c\n") + "3,z,x\n"
    assert baskets(read(file(text), **ORDER_LINES)) == [*LONG_BASKETS, {"z"}]
    with pytest.raises(InputError, match="line 9: the field 'order'"):
        read(file(text + ",z,x\n"), **ORDER_LINES)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_until_it_is_named(file, encoding):
    path = file(LONG.encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        read(path, **ORDER_LINES)
    assert baskets(read(path, {"encoding": encoding}, **ORDER_LINES)) == LONG_BASKETS


def test_an_unknown_encoding_is_refused(file):
    with pytest.raises(SettingsError, match="'rot13' is not a text encoding"):
        read(file(LONG), {"encoding": "rot13"})


def test_orders_end_with_their_last_line_and_belong_to_their_key(file):
    rows = ["shop,order,item,at", "n,1,a,9", "n,2,b,5", "s,1,c,5", "n,1,d,1"]
    events = read(file("\n".join(rows)), key="shop", time="at", **ORDER_LINES)
    assert baskets(events) == [{"b"}, {"c"}, {"a", "d"}]
    assert (events.keys, events.times_ms.tolist()) == (["n", "s", "n"], [5000, 5000, 9000])


def test_without_times_orders_keep_the_order_of_the_file(file):
    events = read(file("order,item\nz,1\n07,2\n7,3\nz,4\n8,\n"), **ORDER_LINES)
    assert baskets(events) == [{"1", "4"}, {"2"}, {"3"}, set()]


def test_rows_of_equal_time_keep_the_order_of_the_file(file):
    text = "at,v\n" + "".join(f"{2 - n % 2},{n}\n" for n in range(100))
    expected = [*range(1, 100, 2), *range(0, 100, 2)]
    assert baskets(read(file(text), time="at", attributes=["v"])) == [{f"v={n}"} for n in expected]


def test_an_attribute_row_with_only_unused_cells_is_an_empty_transaction(file):
    assert baskets(read(file("a,b\nx,1\n,2\n,\n"), attributes=["a"])) == [{"a=x"}, set()]


def test_one_cell_may_hold_a_whole_basket(file):
    events = read(file('id,items\n1,"a, b c"\n2,\n'), item_separator=",")
    assert baskets(events) == [{"a", "b c"}, set()]


def test_a_decimal_comma_is_refused_until_it_is_declared(file):
    path, settings = file("id;price\n1;2,5\n"), {"attributes": ["id"], "filter": ["price < 3"]}
    with pytest.raises(InputError, match=r"line 2: .* '2,5', not a number .*decimal_comma"):
        read(path, **settings)
    assert baskets(read(path, decimal_comma=True, **settings)) == [{"id=1"}]


@pytest.mark.parametrize(
    ("text", "settings", "complaint"),
    [
        (LONG, {"transaction": "id", "items": "item"}, "no column 'id'.* 'order', 'item', 'note'"),
        ("Title\n\na;b\n1;2\n", {"attributes": ["c"]}, "no column 'c'; the columns are 'a', 'b'"),
        ("order,item,item\n1,a,b\n", ORDER_LINES, "2 columns are named 'item'"),
        (LONG, {"items": "item"}, "line 2: .*--transaction.*--item-separator"),
        (LONG + "3,a\n", ORDER_LINES, "line 6 has 2 cells, but the header has 3"),
        (LONG + "3,a,b,c\n", ORDER_LINES, "line 6 has 4 cells"),
        (LONG + '3,a,"b\n4,c,d\n', ORDER_LINES, "line 6: a quote"),
        (LONG + '3,a,"b\n', ORDER_LINES, "line 6: a quote"),
        ("at,v\n01/02/2024,a\n", {"time": "at", "attributes": ["v"]}, "ambiguous.*--time-format"),
        ("who,what\n1,a\n1,b\n", {}, "--transaction.*--layout attributes"),
        ("My baskets\n\n" + BASKETS, {}, "looks like a header or a title.*--skip-rows"),
        ("a,b;c\nc,a;b\n", {}, "--delimiter"),
        ("", {}, "no records"),
        ("order,item\n", ORDER_LINES, "no records"),
        (gzip.compress(LONG.encode(), mtime=0)[:-12], ORDER_LINES, "cut short"),
    ],
)
def test_a_csv_that_cannot_be_read_for_sure_gets_a_reason(file, text, settings, complaint):
    with pytest.raises(InputError, match=f"data.csv: .*{complaint}"):
        read(file(text), **settings)


def test_skip_rows_says_where_the_baskets_start(file):
    path = file("x,y\na,b\na\n")
    assert baskets(read(path, {"skip_rows": 0})) == [{"x", "y"}, {"a", "b"}, {"a"}]
    assert baskets(read(path, {"skip_rows": 1})) == [{"a", "b"}, {"a"}]


@pytest.mark.parametrize("line", ['"ab"', '{"items": "ab"}', "{", '[["a"]]'])
def test_a_bad_json_line_is_named_by_its_number(file, line):
    with pytest.raises(InputError, match="line 3: "):
        read(file(f'["a"]\n\n{line}\n', "data.jsonl"))


@pytest.mark.parametrize("text", ['["a"]\nnull\n["b"]', '[["a"], null, ["b"]]'])
def test_tombstones_in_a_json_file_can_be_skipped(file, text):
    assert baskets(read(file(text, "data.json"), skip_tombstones=True)) == [{"a"}, {"b"}]


def test_a_dat_file_has_no_fields(file):
    with pytest.raises(InputError, match="no field 'store'"):
        read(file("a b\n", "data.dat"), key="store")


def as_parquet(**columns):
    parquet.write_table(pa.table(columns), data := io.BytesIO())
    return data.getvalue()


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_parquet_columns_may_be_typed_and_nested(file, compress):
    data = as_parquet(
        Lines=[[{"sku": "007"}, {"sku": "7"}], [], [{"sku": "x"}]],
        at=pa.array([2_000_000_001, 1_000_000_000, 0], pa.timestamp("ns")),
        store=pa.array(["n", "s", "n"]).dictionary_encode(),
        total=[1.5, 2, None],
    )
    settings = {"items": "lines[].sku", "time": "at", "key": "store", "filter": ["total > 0"]}
    events = read(file(compress(data), "data"), **settings)
    assert baskets(events) == [set(), {"007", "7"}]
    assert (events.keys, events.times_ms.tolist()) == (["s", "n"], [1000, 2000])


def test_parquet_order_lines_may_have_local_times(file):
    data = as_parquet(order=[1, 1], item=[7, None], at=[datetime(1970, 1, 1, 9)] * 2)
    events = read(file(data, "data.parquet"), time="at", timezone="Asia/Tokyo", **ORDER_LINES)
    assert (baskets(events), events.times_ms.tolist()) == ([{"7"}], [0])


def test_parquet_faults_get_a_reason(file):
    data = as_parquet(order=[1], sku=["a"])
    with pytest.raises(InputError, match="no column 'item'; the columns are 'order', 'sku'"):
        read(file(data, "data.parquet"), **ORDER_LINES)
    with pytest.raises(InputError, match="not readable as Parquet"):
        read(file(data[:-9], "data.parquet"), **ORDER_LINES)


def test_a_missing_file_gets_a_reason(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read(tmp_path / "absent.csv")
