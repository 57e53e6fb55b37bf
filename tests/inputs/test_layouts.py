"""The same three baskets, in the files that people have them in."""

import io
import json
import random
import shlex
import zipfile
from collections import Counter

import pytest
from click.testing import CliRunner

from streamjobs.cli import main
from streamjobs.config import InputConfig
from streamjobs.events import Events
from streamjobs.inputs.files import blocks, ordering
from streamjobs.inputs.files.plan import FilePlan
from streamjobs.inputs.files.reading import planned_events
from tests.inputs.test_files import as_parquet
from tests.support.inputs import baskets

BASKETS = [["oat", "fig"], ["oat"], ["fig", "rye", "oat"]]
CLOSED = {("oat",): 3, ("fig", "oat"): 2, ("fig", "oat", "rye"): 1}
LINES = [(order, item) for order, basket in enumerate(BASKETS, 1) for item in basket]
MARKS = {item: [item in basket for basket in BASKETS] for item in ("oat", "fig", "rye")}
ARFF = "% A shop\n@RELATION shop\n" + "".join(f"@ATTRIBUTE {item} {{f,t}}\n" for item in MARKS)


def lines(pattern):
    return "".join(pattern.format(order=order, item=item) + "\n" for order, item in LINES)


def workbook(**sheets):
    main_part = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    relation = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def cell(value):
        is_text = isinstance(value, str)
        return (
            f'<c t="inlineStr"><is><t>{value}</t></is></c>' if is_text else f"<c><v>{value}</v></c>"
        )

    def relations(kind, targets):
        each = (
            f'<Relationship Id="{t}" Type="{relation}/{kind}" Target="{t}.xml"/>' for t in targets
        )
        return f"<Relationships>{''.join(each)}</Relationships>"

    with zipfile.ZipFile(data := io.BytesIO(), "w") as package:
        listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
        book = f'<workbook {main_part} xmlns:r="{relation}"><sheets>{listed}</sheets></workbook>'
        package.writestr("_rels/.rels", relations("officeDocument", ["xl/workbook"]))
        package.writestr("xl/workbook.xml", book)
        package.writestr("xl/_rels/workbook.xml.rels", relations("worksheet", sheets))
        for name, rows in sheets.items():
            body = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            sheet = f"<worksheet {main_part}><sheetData>{body}</sheetData></worksheet>"
            package.writestr(f"xl/{name}.xml", sheet)
    return data.getvalue()


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, content):
        name, *flags = shlex.split(line)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return CliRunner().invoke(main, ["mine", name, *flags], catch_exceptions=False)

    return run


def closed_sets(mine, line, content):
    result = mine(f"{line} --min-count 1 --emit closed --output jsonl", content)
    assert result.exit_code == 0, result.stderr
    [record] = map(json.loads, result.stdout.splitlines())
    return {tuple(each["items"]): each["count"] for each in record["added"]}, result.stderr


FILES = {
    "one-hot": [
        ("a.csv", "oat,fig,rye\n1,1,0\n1,0,0\n1,1,1\n"),
        ("a.csv", ",oat,fig,rye\n0,True,True,False\n1,True,False,False\n2,True,True,True\n"),
        ("a.csv", "Receipt No;oat;fig;rye\nA;x;x;\nB;x;;\nC;x;x;x\n"),
        ("a.csv", "order,oat,fig,rye\n1,1,0,0\n1,0,1,0\n2,1,0,0\n3,1,1,1\n"),
        ("a.csv --layout one-hot", "oat,fig,rye\n2,12,0\n1.5,0,\n1,3,4\n"),
        ("a.csv", "oat;fig;rye\n1,0;1E+00;NA\n1,0;0E+00;0\n1,0;1E+00;1.00\n"),
        ("a.csv", "oat,fig,rye,note\n1,1,0,NA\n1,0,0,NA\n1,1,1,late\n"),
        ("a.csv", "Grain,Fruit,\noat,fig,rye\n1,1,0\n1,0,0\n1,1,1\n"),
        ("a.txt --delimiter ' '", "oat fig rye\n1 1 0\n1 0 0\n1 1 1\n"),
        ("a.parquet", as_parquet(**MARKS)),
        ("a.json", json.dumps([{item: item in basket for item in MARKS} for basket in BASKETS])),
        ("a.arff", ARFF + "@DATA\nt,t,f\nt,?,?\n% more\nt,t,t\n"),
        ("a.txt", ARFF + "@DATA\n{0 t, 1 t}\n{0 t}\n{0 t, 1 t, 2 t}\n"),
    ],
    "long": [
        ("a.csv", "InvoiceNo,qty,Product\n" + lines("{order},1,{item}")),
        ("a.csv", "Sales, March\n\nbasket_id;price;sku\n" + lines("{order};1,5;{item}")),
        ("a.csv", "Sales,March,\norder,price,item\n" + lines("{order},2,{item}")),
        ("a.csv --layout long", "who,what\n" + lines("{order},{item}")),
        ("a.csv --transaction who", "who,what\n" + lines("{order},{item}")),
        ("a.csv --transaction a --transaction b", "a,b,item\n" + lines("x,{order},{item}")),
        ("a.csv --transaction b,a --items item", "a,b,item\n" + lines("x,{order},{item}")),
        ("a.csv --transaction '\"a,b\"' --items c", '"a,b",c\n' + lines("{order},{item}")),
        ("a.csv --no-header --transaction 2 --items 3", lines("2025-03-01,{order},{item}")),
        ("a.csv --time d,t", "d,t,order,item\n" + lines("2025-03-0{order},08:00,{order},{item}")),
        ("a.csv", "order,item,kg\n,,kg\n" + lines("{order},{item},2") + "Total,,12\n\n"),
        ("a.jsonl", lines('{{"order": {{"id": {order}}}, "sku": "{item}"}}')),
        ("a.xlsx", workbook(notes=[], sales=[["Sales"], ["order", "item"], *LINES])),
        ("a.xlsx --sheet b", workbook(a=[["x"]], b=[["order", "item"], *LINES])),
    ],
    "baskets": [
        ("a.dat", "# March\noat fig\noat\nfig rye oat\n"),
        ("a.dat", "oat,fig\noat\nfig, rye, oat\n"),
        ("a.txt", '"oat" fig\noat\n"fig" "rye" oat\n'),
        (
            "a.txt",
            "@CONVERTED_FROM_TEXT\n@ITEM=1=oat\n@ITEM=2=fig\n@ITEM=3=rye\n1 2\n1\n%x\n2 3 1\n",
        ),
        ("a.txt", "@ITEM=1=oat\n@ITEM=2=fig\n@ITEM=3=rye\n1 2:7:3 4\n1:2:2\n2 3 1:6:1 2 3\n"),
        ("a.txt", "@ITEM=1=oat\n@ITEM=2=fig\n@ITEM=3=rye\n1 -1 2 -1 -2\n1 -1 -2\n2 3 -1 1 -1 -2\n"),
        ("a.csv", '"oat,fig"\n"oat"\n"fig,rye,oat"\n'),
        ("a.csv --item-separator /", "oat/fig\noat\nfig/rye/oat\n"),
        ("a.csv", "".join(f"{basket}\n" for basket in BASKETS)),
        ("a.csv", "id,bought\n" + "".join(f'{n},"{basket}"\n' for n, basket in enumerate(BASKETS))),
        ("a.csv --item-separator ,", 'items\n"{oat,fig}"\n{oat}\n"{fig,rye,oat}"\n'),
        ("a.csv", "id,products\n1,oat;fig\n2,oat\n3,fig;rye;oat\n"),
        ("a.csv", ",0,1,2\n0,oat,fig,\n1,oat,,\n2,fig,rye,oat\n"),
        ("a.csv", "Item(s),Item 1,Item 2,Item 3\n2,oat,fig\n1,oat\n3,fig,rye,oat\n"),
        ("a.csv", "Item 3,Item 2,Item 1\n,fig,oat\n,,oat\noat,rye,fig\n"),
        ("a.csv --no-header --layout baskets --transaction 1", "7,oat,fig\n8,oat\n9,fig,rye,oat\n"),
        ("a.json", json.dumps(BASKETS)),
        ("a.json", json.dumps([{"items": basket} for basket in BASKETS], indent=2)),
        ("a.json", json.dumps([{"lines": [{"n": 1, "sku": i} for i in b]} for b in BASKETS])),
        ("a.xlsx", workbook(a=BASKETS)),
    ],
}


@pytest.mark.parametrize(
    ("layout", "line", "content"),
    [
        pytest.param(name, *each, id=f"{name} {n}")
        for name in FILES
        for n, each in enumerate(FILES[name])
    ],
)
def test_each_file_gives_the_baskets_and_says_how(mine, layout, line, content):
    found, said = closed_sets(mine, line, content)
    assert found == CLOSED
    assert f" as {layout}" in said and "3 transactions, 3 distinct items." in said


@pytest.mark.parametrize("above", ["", "When,,What,,\n", "Requests,of,one,day\n"])
@pytest.mark.parametrize("ms", ["{}.5", '"{},5"'])
def test_the_categories_of_a_table_are_its_attributes(mine, above, ms):
    rows = (
        f"e{n},2025-03-01 08:{n % 60:02},/pay,{200 + n % 2},{ms.format(n % 25)}\n"
        for n in range(70)
    )
    found, said = closed_sets(mine, "a.csv", f"{above}event,at,route,status,ms\n" + "".join(rows))
    assert found["route=/pay", "status=201"] == 35 and len(found) == 3
    assert "(--attributes route,status)" in said and "left out: 'event', 'at', 'ms'" in said


@pytest.mark.parametrize(
    ("line", "content", "advice"),
    [
        ("a.csv", lines("2025-03-01,{order},{item}"), "--no-header"),
        ("a.csv --transaction 1 --items 2", "7,8\n1,2\n1,3\n", "--no-header"),
        ("a.csv", "1,1,0\n1,0,0\n", "--no-header"),
        ("a.dat", "1 1 0\n1 0 0\n", "--delimiter ' '"),
        ("a.dat", "oat milk,fig\nfig,rye\n", "--delimiter"),
        ("a.csv", "oat,fig,rye\n2,0,0\n0,0,1\n", "--layout one-hot"),
        ("a.csv", "member,day,item\n" + lines("{order},x,{item}"), "--transaction"),
        ("a.csv --layout one-hot --attributes oat", "oat,fig\n1,0\n", "does not go with"),
        ("a.csv", "oat,fig\n" + "1,0\n" * 2500 + "1,many\n", "line 2502: the one-hot column 'fig'"),
        ("a.csv", "oat,fig\n" + "1,0\n" * 9 + "1,#DIV/0!\n", "line 11: the one-hot column 'fig'"),
        ("a.csv --filter n!=0", 'order,item,n\n1,a,1\n1,b,"0,0"\n', "--decimal-comma"),
        ("a.csv --filter n>0", 'order,item,n\n1,a,"1,200"\n', "take out any thousands marks"),
        ("a.jsonl", '{"new": ["a"], "old": ["b"]}\n', "--items"),
        ("a.json", '[\n{"items": ["a"]},\n', "neither JSON Lines nor one JSON array"),
        ("a.json", '[{"items": ["a"]}, {"items": 1}]', "element 2"),
        ("a.xlsx", workbook(a=BASKETS)[:-30], "not readable as a workbook"),
        ("a.xlsx --sheet b", workbook(a=BASKETS), "the sheets are 'a'"),
        ("a.arff", ARFF + "@DATA\nt,maybe,t\n", "not readable as ARFF"),
        ("a.dat --min-support 0.1 --min-support 0.2", "a\n", "--min-support is given 2 times"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_what_is_unclear_is_refused_with_the_way_out(mine, line, content, advice):
    result = mine(line, content)
    assert result.exit_code and advice in result.stderr


@pytest.mark.parametrize(
    ("line", "content", "warning"),
    [
        ("a.dat", "March sales\noat fig\noat\n", "('March', 'sales') looks like a header"),
        ("a.csv", "Sales,March\noat,fig,rye\noat\n", "--skip-rows"),
        ("a.csv", "7,oat,fig\n8,oat\n9,fig,rye,oat\n", "--transaction 1"),
        ("a.csv", "3,4.0\n4,\n3,4.0\n", "'4' and '4.0'"),
        ("a.csv --attributes code", "code,x\n404.0,a\n404,a\n", "'code=404' and 'code=404.0'"),
        ("a.csv", "3 4\n4\n3 4\n", "--file-format dat"),
        ("a.csv", "fig,oat milk\nfig.,oat\xa0milk\nfig\n", "'fig' and 'fig.'; 'oat milk' and"),
        ("a.csv --attributes code", "code,x\n404.0,a\n", "it is not 'code=404'"),
        ("a.csv", "order,item\n1,fig\n\uff11,oat\n", "The order id '\uff11'"),
        ("a.csv --key k --attributes x", "k,x\nNorth,a\nnorth,a\n", "Keys that differ only by"),
        ("a.csv", "order,item\n1,fig\nNA,oat\nNA,rye\n", "The order id 'NA' makes one order"),
        ("a.csv", "order,shop,item\n1,north,\n1,north,\n", "--items item): 1 transaction, 0 dis"),
        ("a.csv", "Sales\n\norder,item\n1,fig\n1,oat\n", "Line 3 is read as the header"),
        ("a.csv", "fig,oat\n# From the till\nfig\n", "'# From the till' looks like a remark"),
        ("a.json --items [].sku", '[{"sku": "a"}, {"sku": "b"}]', "The array is one record"),
        ("a.jsonl", '["fig", "fig\\u200b"]\n', "differ only by spacing, form"),
        ("a.jsonl", '["fig", "FIG"]\n', "'FIG' and 'fig'"),
    ],
)
def test_what_is_doubtful_is_said(mine, line, content, warning):
    result = mine(line, content)
    assert result.exit_code == 0 and warning in result.stderr


def test_a_time_format_with_no_date_is_refused(mine):
    result = mine("a.csv --time t --time-format %H:%M", "t,order,item\n08:00,1,oat\n")
    assert result.exit_code and "--time Date,Time" in result.stderr


@pytest.mark.parametrize("threshold", ["--top-k 2", "--min-count 2", "--min-support 60%"])
def test_any_one_threshold_is_enough(mine, threshold):
    result = mine(f"a.json {threshold} --emit closed --output jsonl", json.dumps(BASKETS))
    assert [each["count"] for each in json.loads(result.stdout)["added"]] in ([3, 2], [2, 3])


def test_hashtags_are_no_remarks(mine):
    assert closed_sets(mine, "a.dat", "#fig @oat\n#fig @oat\n")[0] == {("#fig", "@oat"): 2}


def test_with_no_settings_the_strongest_combinations_of_the_whole_file_show(mine):
    result = mine(
        "a.dat --limit 2", "oat fig\n" * 3000 + "oat\n" * 5000 + "rye fig\n" * 9 + "a b\n"
    )
    shown = " ".join(result.stdout.split())
    assert "8,010 transactions" in shown and "fig, oat 3,000" in shown and "fig, rye 9" in shown
    assert "a, b" not in shown and "--min-support" in result.stderr


def test_list_flags_add_up(mine):
    found, _ = closed_sets(mine, "a.dat --exclude oat --exclude rye", "oat fig rye\n")
    assert found == {("fig",): 1}


@pytest.mark.parametrize(
    ("settings", "assemble"),
    [
        ({"transaction": "order", "key": "shop", "time": "at", "value": "n"}, True),
        ({"transaction": "order", "key": "shop", "time": "at"}, False),
        ({"transaction": "order"}, True),
        ({"time": "at", "count": "n", "item_separator": ";"}, True),
    ],
)
def test_a_file_that_is_sorted_on_disk_comes_in_the_same_order(
    tmp_path, monkeypatch, settings, assemble
):
    rng = random.Random(1)
    rows = [[rng.randrange(limit) for limit in (2, 40, 9, 12, 4)] for _ in range(400)]
    (path := tmp_path / "a.csv").write_text(
        "shop,order,item,at,n\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
    )

    def read():
        plan = FilePlan(InputConfig(items="item", **settings))
        order = ordering.StreamOrder(
            whole_orders=assemble, sift=lambda e, _: e.where(e.times != 5000)
        )
        pieces = planned_events(path, plan, order)
        events = Events.concat(list(pieces))
        entries = list(map(Counter, events.rows.entries()))
        columns = events.times.tolist(), events.keys, events.orders, events.repeats.tolist()
        return baskets(events), entries, columns, plan.transactions

    in_memory = read()
    monkeypatch.setattr(ordering, "MAX_HELD_EVENTS", 100)
    monkeypatch.setattr(ordering, "PIECE_EVENTS", 7)
    monkeypatch.setattr(blocks, "BLOCK_CHARS", 1000)
    assert read() == in_memory
