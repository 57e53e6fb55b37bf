import csv
import io
import json
import os
import pty
import subprocess
import sys

import pytest
from click.testing import CliRunner

from streamjobs import Miner
from streamjobs.cli import main

# Three batches of 3, whose window at these weights weighs 3 and has {c, e} in 6 transactions.
BASKETS = "b c e\na b c\nc d e\na c e\nb c\nc e\na b c\nc e\nc d e\n"
USUAL = "--batch-size 3 --weights 0.5,0.3,0.2 --min-support 0.2"
ORDERS = """order,item,store,at
2,tea,north,2024-01-01T09:00:00
1,jam,north,2024-01-01T08:00:00
3,tea,=south,2024-01-03T10:00:00
1,tea,north,2024-01-01T08:20:00
"""
BY_DAY = "--transaction order --items item --time at --batch-interval 1d --min-support 0"


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "baskets.dat").write_text(BASKETS)
    (tmp_path / "orders.csv").write_text(ORDERS)
    return lambda line: CliRunner().invoke(main, ["mine", *line.split()], catch_exceptions=False)


def records(result, kind="frequent"):
    assert result.exit_code == 0, result.output
    return [each for each in map(json.loads, result.stdout.splitlines()) if each["type"] == kind]


def as_set(itemsets):
    return {(tuple(each["items"]), each["count"], each["support"]) for each in itemsets}


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--weights 0.5,0.3,0.2", {"weights": [0.5, 0.3, 0.2]}),
        ("--batches 2 --min-count 3", {"batches": 2, "min_count": 3}),
        ("--decay 0.5 --cutoff 0.3", {"decay": 0.5, "cutoff": 0.3}),
        ("--half-life 2 --top-k 3", {"half_life": 2, "top_k": 3}),
        ("--tiers 1:4,2:0.5 --min-length 2", {"tiers": [(1, 4), (2, 0.5)], "min_length": 2}),
        ("--landmark --reset-every 2", {"landmark": True, "reset_every": 2}),
        ("--batches 3 --exclude c,d", {"batches": 3, "exclude": ["c", "d"]}),
        (
            "--batches 3 --require a --max-length 2",
            {"batches": 3, "require": ["a"], "max_length": 2},
        ),
        ("--batches 3 --maximal", {"batches": 3, "maximal": True}),
        ("--batches 3 --max-itemsets 4", {"batches": 3, "max_itemsets": 4}),
    ],
)
def test_flags_mean_what_the_miners_options_do(mine, flags, options):
    result = mine(f"baskets.dat --batch-size 4 --min-support 0.2 --output jsonl {flags}")
    rows, miner = list(map(str.split, BASKETS.splitlines())), Miner(min_support=0.2, **options)
    slides = [miner.push(rows[start : start + 4]) for start in (0, 4, 8)]
    assert [as_set(each["itemsets"]) for each in records(result)] == [
        set(s.frequent) for s in slides
    ]
    added = [as_set(each["added"]) for each in records(result, "closed")]
    assert added == [set(slide.changes.added) for slide in slides]


def test_the_table_shows_the_last_slide_unless_asked_for_all(mine):
    shown = mine(f"baskets.dat {USUAL} --limit 1").stdout
    assert "Slide 3 · 9 transactions" in shown
    assert "Slide 2" not in shown
    assert shown.split().count("100.00%") == 2  # {c} leads both the frequent and the closed sets
    assert "Slide 2" in mine(f"baskets.dat {USUAL} --every-slide").stdout


@pytest.mark.parametrize(
    "line",
    [
        f"baskets.dat {USUAL} --emit frequent,closed,rules",
        "baskets.dat --batch-size 2 --landmark --reset-every 3 --top-k 3",
        "baskets.dat --batch-size 1 --half-life 2 --min-count 2 --maximal --exclude a",
        f"orders.csv {BY_DAY} --batches 3",
    ],
)
def test_the_last_slide_is_the_same_when_the_others_are_not_mined(mine, line):
    last, every = mine(line).stdout, mine(f"{line} --every-slide").stdout
    assert "%" in last and last == every[every.rindex("Slide ") :]


def test_items_are_shown_as_text(mine, tmp_path):
    (tmp_path / "odd.jsonl").write_text(json.dumps(["[bold]x", "\x1b[2J", ":smile:"]))
    shown = mine(f"odd.jsonl {USUAL}").stdout
    assert r"\x1b[2J, :smile:, [bold]x" in shown


def test_order_lines_fall_into_days_for_each_key(mine):
    result = mine(f"orders.csv {BY_DAY} --key store --batches 2 --output jsonl")
    found = [
        (each["key"], each["slide"], each["window"]["transactions"]) for each in records(result)
    ]
    assert sorted(found) == [("=south", 1, 1), ("north", 1, 2), ("north", 2, 0)]


def test_an_orders_table_closes_orders_by_time_as_a_worker_does(mine, tmp_path):
    (tmp_path / "job.toml").write_text('[orders]\ngap = "10m"')
    result = mine(f"orders.csv --config job.toml {BY_DAY} --batches 1 --output jsonl")
    assert records(result)[0]["window"]["transactions"] == 3


def test_a_landmark_window_resets_by_event_time(mine):
    result = mine(f"orders.csv {BY_DAY} --landmark --reset-interval 2d --output jsonl")
    assert [each["window"]["transactions"] for each in records(result)] == [2, 0, 1]


def test_csv_has_a_row_for_each_set_and_no_formula(mine):
    result = mine(f"orders.csv {BY_DAY} --key store --batches 1 --emit closed --output csv")
    rows = csv.DictReader(io.StringIO(result.stdout))
    assert {(row["key"], row["items"], row["count"]) for row in rows} == {
        ("north", '["tea"]', "2"),
        ("north", '["jam","tea"]', "1"),
        ("'=south", '["tea"]', "1"),
    }


def test_flags_override_the_config(mine):
    CliRunner().invoke(main, ["init"])
    result = mine("baskets.dat --config job.toml --batch-size 5 --batches 1 --output jsonl")
    assert [(each["job"], each["window"]["weight"]) for each in records(result)] == [
        ("baskets", 5),
        ("baskets", 4),
    ]


def test_the_last_window_can_be_saved(mine):
    mine(f"baskets.dat {USUAL} --save all.window")
    assert Miner.load("all.window").counts([["c", "e"]]).tolist() == [[2, 2, 2]]
    assert Miner.load("all.window").criteria.min_count == 1
    mine(f"orders.csv {BY_DAY} --key store --batches 3 --save north.window --save-key north")
    assert Miner.load("north.window").batch_sizes.tolist() == [0, 0, 2]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("baskets.dat --batches 2 --min-support 0", "give --batch-size, --batch-interval or both"),
        (f"baskets.dat {USUAL} --batches 2", "weights and batches"),
        (f"baskets.dat {USUAL} --weights 1,x", "--weights: "),
        (f"baskets.dat {USUAL} --batch-interval 1s", "--time"),
        (f"baskets.dat {USUAL} --save no/such/dir", "No such file"),
        (f"absent.dat {USUAL}", "absent.dat: No such file"),
        (f"baskets.dat {USUAL} --config absent.toml", "absent.toml: No such file"),
        (f"orders.csv {BY_DAY} --batches 1 --filter item=gin", "no transaction passed"),
        (f"orders.csv {BY_DAY} --batches 1 --key store --save w", "--save-key"),
        (f"orders.csv {BY_DAY} --batches 1 --key store --save w --save-key west", "'west'"),
    ],
)
def test_a_mistake_gives_one_line(mine, line, complaint):
    result = mine(line)
    assert result.exit_code == 1
    assert complaint in result.stderr
    assert result.stderr.count("\n") == 1


def test_on_a_terminal_progress_goes_there_and_records_stay_clean(mine):
    terminal, its_other_end = pty.openpty()
    command = [sys.executable, "-m", "streamjobs", "mine", "-", *USUAL.split(), "--output", "jsonl"]
    done = subprocess.run(
        command,
        input=BASKETS.encode(),
        stdout=subprocess.PIPE,
        stderr=its_other_end,
        env=os.environ | {"TERM": "xterm"},
        check=True,
    )
    os.close(its_other_end)
    assert [json.loads(line)["slide"] for line in done.stdout.splitlines()] == [1, 1, 2, 2, 3, 3]
    assert b"Mining" in os.read(terminal, 65536)
    os.close(terminal)


def test_rules_and_the_alerts_of_earlier_slides_show_in_tables_and_records(mine, tmp_path):
    (tmp_path / "burst.dat").write_text("a b\n" * 100 + "[red]x y\n" * 50 + "a b\n" * 150)
    line = "burst.dat --batch-size 50 --batches 3 --min-support 0.2 --emit rules,alerts"
    shown = " ".join(mine(line).stdout.split())
    assert "rise firing [red]x, y ticket 3 50 0.5" in shown
    assert "rise resolved [red]x, y" in shown and "a b 150 100.0% 1.00" in shown
    result = mine(f"{line} --consequents y --min-lift 3 --output jsonl")
    assert [len(each["rules"]) for each in records(result, "rules")] == [0, 0, 1, 1, 1, 0]
    assert records(result, "alert")[0]["items"] == ["[red]x", "y"]
    assert "--output jsonl" in mine(f"{line} --output csv").stderr


@pytest.mark.parametrize(("output", "shown"), [("csv", "café".encode()), ("table", rb"caf\xe9")])
def test_items_outside_the_encoding_of_standard_output_are_still_written(output, shown):
    command = [sys.executable, "-m", "streamjobs", "mine", "-", *USUAL.split(), "--output", output]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert shown in subprocess.check_output(command, input="café".encode(), env=environment)


def test_a_backtest_ends_with_a_summary_whose_setting_gives_the_wanted_number(mine, tmp_path):
    bursts = {20: "x\n" * 15, 40: "y\n" * 45, 70: "z\n" * 25}
    batches = (bursts.get(n, "") + "a\n" * (100 - len(bursts.get(n, "")) // 2) for n in range(100))
    (tmp_path / "bursts.dat").write_text("".join(batches))
    line = "bursts.dat --batch-size 100 --batches 10 --min-support 0.1 --emit alerts --output jsonl"
    summary = mine(f"{line} --alerts-a-day 10").stderr
    assert "3 alerts (30.00 in 1,000 slides)" in summary and "1 × rise of x" in summary
    (tmp_path / "job.toml").write_text(summary.rpartition("try ")[2].rstrip(".\n"))
    fired = records(mine(f"{line} --config job.toml"), "alert")
    assert [each["items"] for each in fired if each["state"] == "firing"] == [["y"]]


def test_local_days_are_shown_by_the_zones_clocks(mine):
    shown = mine(
        f"orders.csv {BY_DAY} --batches 1 --timezone Asia/Tokyo --batch-align local"
    ).stdout
    assert "2024-01-03 00:00:00 to 2024-01-04 00:00:00 Asia/Tokyo" in " ".join(shown.split())
