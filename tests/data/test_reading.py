import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ibe_opt import MDP, InputError, limits
from ibe_opt.data.reading import read_table
from tests.data.helpers import MACHINE, assert_is_machine, load, noted, refusal, write

HEADER, *ROWS = MACHINE.splitlines()
BODY = "\n".join(ROWS)
SAVED = {
    "semicolons and decimal commas": MACHINE.replace(",", ";").replace(".", ","),
    "semicolons and points": MACHINE.replace(",", ";"),
    "tabs": MACHINE.replace(",", "\t"),
    "bars": MACHINE.replace(",", "|"),
    "aligned with spaces": MACHINE.replace(",", "   "),
    "byte-order mark": "\ufeff" + MACHINE,
    "CRLF": MACHINE.replace("\n", "\r\n"),
    "CR": MACHINE.replace("\n", "\r"),
    "no last newline": MACHINE.strip(),
    "headers in another case": f"STATE,Action,Next State,Probability,Reward\n{BODY}",
    "spaces": MACHINE.replace(",", " , "),
    "quotes after spaces": "\n".join(", ".join(f'"{cell}"' for cell in row.split(",")) for row in [HEADER, *ROWS]),
    "title": f"The state, action and probability of a machine\nExported 2024-01-31,,\n\n{MACHINE}",
    "Excel's separator line": "sep=;\n" + MACHINE.replace(",", ";"),
    "empty rows": MACHINE.replace("\n", "\n\n,,,,\n  \n"),
    "trailing empty columns": MACHINE.replace("\n", ",,\n"),
    "trailing delimiter on rows only": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "an index column": "\n".join(f"{index or ''},{row}" for index, row in enumerate([HEADER, *ROWS])),
    "a repeated header": "\n".join([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "rows reversed": "\n".join([HEADER, *ROWS[::-1]]),
    "percent signs": MACHINE.replace("0.75", "75%").replace("0.25", "25 %"),
    "currency and brackets": MACHINE.replace(",10", ",$10.00").replace("-2", "($2.00)"),
    "a real minus sign": MACHINE.replace("-", "−"),
    "CRAAM's names": f'"idstatefrom","idaction","idstateto","probability","reward"\n{BODY}',
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_as_people_save_it_is_the_clean_one(tmp_path, way):
    case = load(tmp_path, model_csv=SAVED[way].encode())
    assert_is_machine(case.source)
    assert not case.notes


def test_compressed_and_parquet_files_read_like_text(tmp_path):
    assert_is_machine(load(tmp_path, "source: m.gz", m_gz=gzip.compress(MACHINE.encode())).source)
    pd.read_csv(tmp_path / "model.csv").to_parquet(tmp_path / "m.parquet")
    assert_is_machine(load(tmp_path, "source: m.parquet").source)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_are_named_and_then_read(tmp_path, encoding):
    content = MACHINE.replace("worn", "usé").encode(encoding)
    message = refusal(tmp_path, model_csv=content)
    assert "model.csv is not UTF-8" in message and "`encoding`" in message
    case = load(tmp_path, f"source: {{table: model.csv, encoding: {encoding}}}", model_csv=content)
    assert list(case.source.states) == ["new", "usé"]


def test_bad_bytes_far_into_a_file_are_named_too(tmp_path):
    log = b"state,action,next_state\n" + b"new,run,new\n" * 500 + b"us\xe9,run,new\n"
    assert "log.csv is not UTF-8" in refusal(tmp_path, "source: model.csv\ntarget: log.csv", log_csv=log)


def chain(labels):
    return "state,next_state,probability\n" + "".join(f"{label},{label},1\n" for label in labels)


def test_labels_stay_as_typed(tmp_path):
    labels = ["None", "NA", "01", "1", "1.0", "BBB+", "café", "nan", "true", "1e3"]
    assert sorted(load(tmp_path, model_csv=chain(labels)).source.states) == sorted(labels)


@pytest.mark.parametrize(
    "ordered", [["-1", "2", "10"], ["0.5", "2", "10.25"], ["s1", "S2", "s10"], ["01", "1", "02"]], ids=str
)
def test_labels_take_their_natural_order(tmp_path, ordered):
    assert list(load(tmp_path, model_csv=chain(ordered[::-1])).source.states) == ordered


@pytest.mark.parametrize("three", ["3.0", "3.00", "3.000000000000000000e+00"])
def test_whole_numbers_are_one_state_however_written(tmp_path, three):
    for model, log in ((three, "3"), ("3", three)):
        case = load(
            tmp_path,
            "source: model.csv\ntarget: log.csv\nterminal: [4.0]",
            model_csv=f"state,next_state,probability\n3,{model},0.5\n{model},4,0.5",
            log_csv=f"state,next_state\n{log},4",
        )
        assert list(case.source.states) == ["3", "4"]
        assert case.counts.toarray().tolist() == [[0, 1], [0, 0]]


def numbers(folder, text, **options):
    write(folder, t_csv=text)
    return read_table(folder / "t.csv", ["state", "cost"], **options).numbers("cost").tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('state,cost\na,"1,200.5"\nb,"2,000"', [1200.5, 2000]),
        ("state;cost\na;1.200,5\nb;2.000", [1200.5, 2000]),
        ("state;cost;p\na;1.200;0,5\nb;15;1", [1200, 15]),
        ("state\tcost\tp\na\t1.200\t0,5\nb\t15\t1", [1200, 15]),
        ("state;cost;p\na;1,200;0,5", [1.2]),
        ('state,cost,p\na,"1,200",0.5', [1200]),
        ("state,cost\na,1.200", [1.2]),
        ('state,cost\n"0,1",1.25', [1.25]),
        ("state;cost\na;1 200 000,5 €\nb;1'200", [1200000.5, 1200]),
        ("state,cost\na,1E-3\nb,+.5", [0.001, 0.5]),
    ],
)
def test_numbers_follow_the_marks_that_the_file_shows(tmp_path, text, expected):
    assert numbers(tmp_path, text) == expected


@pytest.mark.parametrize("text", ["state;cost\na;7\nb;1.200", 'state,cost\na,7\nb,"1,200"'])
def test_an_ambiguous_mark_is_asked_about(tmp_path, text):
    with pytest.raises(InputError, match=r"line 3: `cost` is '1.200'.*`decimal`"):
        numbers(tmp_path, text)
    assert {numbers(tmp_path, text, decimal=mark)[1] for mark in ".,"} == {1.2, 1200}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("0.25", "-0.25", "model.csv, line 3: `probability` is '-0.25'"),
        ("0.25", "NaN", "model.csv, line 3: `probability` is 'NaN'"),
        ("0.25", "", "model.csv, line 3: `probability` is empty"),
        ("0.25", "inf", "model.csv, line 3: `probability` is 'inf'"),
        ("0.25", "high", "model.csv, line 3: `probability` is 'high'"),
        ("0.25", '"0,25"', "model.csv, line 3: `probability` is '0,25', but the decimal mark here is '.'"),
        ("0.25", "0,25", "model.csv, line 3: there are 6 cells where 5 are expected"),
        ("0.25", "0.45", "model.csv, line 2: State new, action run: the probabilities total 1.2."),
        ("4.5", '"4.5', "model.csv, line 4: a quote is never closed"),
        ("worn,run", ",run", "model.csv, line 4: `state` is empty"),
        ("probability", "chance", "model.csv has no column `probability`"),
        ("reward", "state", "two columns named 'state'"),
    ],
)
def test_a_bad_cell_is_named_with_its_file_line_and_value(tmp_path, old, new, expected):
    assert expected in refusal(tmp_path, model_csv=MACHINE.replace(old, new))


def test_lines_count_titles_empty_rows_and_cells_of_several_lines(tmp_path):
    text = 'Title\n\nstate,next_state,probability,remark\na,a,1,"two\nlines"\n\nb,b,x,'
    assert "model.csv, line 7: `probability` is 'x'" in refusal(tmp_path, model_csv=text)


def test_columns_are_mapped_and_rows_chosen(tmp_path):
    rows = [f"{site},{row}" for site in ("1.0", "2", "3") for row in ROWS]
    text = "\n".join(["Site,From,action,To,probability,reward", *rows])
    source = "source: {table: model.csv, columns: {state: From, next_state: To}, where: {site: %s}}"
    assert_is_machine(load(tmp_path, source % "1", model_csv=text).source)
    assert noted(load(tmp_path, source % "[2, 9]", model_csv=text), "no row has site 9")
    assert "`where` leaves no row" in refusal(tmp_path, source % "7", model_csv=text)
    assert "Did you mean 'state'?" in refusal(tmp_path, "source: {table: model.csv, columns: {stat: From}}")


def test_a_column_that_is_not_used_is_noted(tmp_path):
    assert noted(load(tmp_path, model_csv=MACHINE.replace("reward", "profit")), "not used: profit")


def test_a_missing_file_suggests_its_neighbour(tmp_path):
    assert "Did you mean 'model.csv'?" in refusal(tmp_path, "source: modle.csv")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{panel: m.dta}", "a Stata file"),
        ("{matrix: m.mat}", "a MATLAB file"),
        ("{arrays: m.mat}", "a MATLAB file"),
        ("m.drn", "Storm's DRN format"),
        ("{prism: m.drn}", "Storm's DRN format"),
        ("{log: m.RData}", "an R file"),
        ("{log: m.npz}", "Give it as the `arrays`"),
        ("{matrix: m.parquet}", "a Parquet file"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, source, expected):
    name = source.strip("{}").split()[-1]
    assert expected in refusal(tmp_path, f"source: {source}", **{name.replace(".", "_"): b"\x93\x00"})


def test_fractions_are_numbers_but_not_in_features(tmp_path):
    assert_is_machine(load(tmp_path, model_csv=MACHINE.replace("0.75", "3/4").replace("-2", "-4 / 2")).source)
    case = load(tmp_path, "source: model.csv\nstates: s.csv", s_csv="state,pressure,wear\nnew,120/80,0\nworn,140/90,1")
    assert case.feature_names == ("wear",)


FACTORED = "source: {log: l.csv, columns: {state: [north, east], next_state: [north2, east2]}%s}"


def test_a_state_may_be_spread_over_several_columns(tmp_path):
    log = "north,east,north2,east2\nhi,1,lo,1.0\nlo,1,hi,2.0\nhi,2,hi,1.0"
    case = FACTORED % "" + "\ninitial: hi|2\ncosts: {table: c.csv, columns: {state: [n, e]}}"
    source = load(tmp_path, case, l_csv=log, c_csv="e,n,cost\n1,hi,1\n1,lo,2\n2,hi,3").source
    assert list(source.states) == ["hi|1", "hi|2", "lo|1"]
    assert source.kernel.toarray().tolist() == [[0, 0, 1], [1, 0, 0], [0, 1, 0]]
    assert (source.expected_rewards.tolist(), source.initial.tolist()) == ([-1, -3, -2], [0, 1, 0])


def test_a_state_is_missing_if_a_part_is_and_no_part_may_hold_the_joint(tmp_path):
    log = "north,east,north2,east2\na,b,a,b\na,b,a,NA\n"
    assert "`missing: [NA]`" in refusal(tmp_path, FACTORED % "", l_csv=log)
    assert list(load(tmp_path, FACTORED % ", missing: NA", l_csv=log + "a,b,,b").source.states) == ["a|b"]
    assert "line 3: `east2` is 'b|c'" in refusal(tmp_path, FACTORED % "", l_csv=log.replace("NA", "b|c"))
    assert "no column `east2`" in refusal(tmp_path, FACTORED % "", l_csv=log.replace("east2", "west"))


def test_a_file_past_the_limit_is_refused_however_small_when_packed(tmp_path, monkeypatch):
    packed = gzip.compress(MACHINE.encode() + b"\n" * 100_000)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10_000)
    assert "over the limit of 10,000" in refusal(tmp_path, "source: m.gz", m_gz=packed)


def test_a_model_past_the_limit_is_refused_before_it_is_built(tmp_path):
    rows = "".join(f"{index},{index},{index},1\n" for index in range(10_001))
    assert "over the limit of 100,000,000" in refusal(
        tmp_path, model_csv="state,action,next_state,probability\n" + rows
    )


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow", "dict", "categories", "index"])
def test_frames_read_like_files(tmp_path, library):
    write(tmp_path, model_csv=MACHINE)
    frame = pd.read_csv(tmp_path / "model.csv")
    if library == "polars":
        polars = pytest.importorskip("polars")
        frame = polars.read_csv(tmp_path / "model.csv", schema_overrides={"state": polars.Categorical})
    elif library == "pyarrow":
        frame = pa.table(frame)
    elif library == "dict":
        frame = frame.to_dict("list")
    elif library == "categories":
        frame = frame.astype({"state": "category", "action": "category"})
    elif library == "index":
        frame = frame.set_index(["state", "action"])
    assert_is_machine(MDP.from_frame(frame, discount=0.9))


def test_a_frame_names_states_by_label_and_rows_by_position():
    frame = pd.DataFrame({"state": [1, 1], "next_state": [1.0, 2.0], "probability": [0.5, 0.5]})
    mdp = MDP.from_frame(frame, discount=1, terminal=[2], initial={1: 1})
    assert (mdp.terminal.tolist(), mdp.initial.tolist()) == ([False, True], [1, 0])
    with pytest.raises(InputError, match="The frame, row 1: `next_state` is empty"):
        MDP.from_frame(frame.assign(next_state=[1, np.nan]), discount=0.9)
    with pytest.raises(InputError, match="is not a table"):
        MDP.from_frame(np.eye(2), discount=0.9)


def test_a_case_of_csv_files_loads_without_pandas():
    code = "import sys, ibe_opt; ibe_opt.load_case('cases/pumps.yml'); sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=__file__.rpartition("tests")[0]).returncode == 0


@pytest.mark.parametrize("odd", ["7", "07", "0x7", "-0", "-7", " 7", "7.0", "1000000", "seven"])
def test_a_long_column_of_numbers_keeps_one_odd_spelling_apart(odd):
    cells = [str(number) for number in np.random.default_rng(0).integers(0, 60, 20_000) * 2] + [odd]
    chunked = pa.chunked_array([cells[start : start + 1500] for start in range(0, len(cells), 1500)])
    coded = read_table({"state": chunked}, ["state"]).coded("state")
    assert [coded.texts[code] for code in coded.codes] == cells
    assert sorted(coded.texts) == sorted(set(cells))


def test_both_encodings_of_an_accent_are_one_label(tmp_path):
    model = "state,next_state,probability\ncaf\u00e9,cafe\u0301,1"
    case = load(
        tmp_path, "source: model.csv\ntarget: l.csv", model_csv=model, l_csv=model.replace("probability", "count")
    )
    assert (list(case.source.states), case.counts.sum()) == (["café"], 1)


def test_short_lines_under_a_wide_header_are_refused_before_they_are_padded(tmp_path):
    text = HEADER + "," * 10_000 + "\n" + "new\n" * 10_000
    assert "Missing cells" in refusal(tmp_path, model_csv=text.encode())


@pytest.mark.parametrize(
    ("key", "text", "expected"),
    [
        ("initial: t.csv", "state,probability\nnew,0.5\nold,0.5", "t.csv, line 3: There is no state 'old'"),
        ("initial: t.csv", "state,probability\nnew,0.5", "t.csv: the probabilities total 0.5"),
        ("initial: t.csv", "state,probability\nnew,0.5\nnew,0.5", "t.csv, line 3: `state` is 'new'. An earlier row"),
        ("costs: t.csv", "", "t.csv has no rows"),
        ("states: t.csv", "state,age\nnew,1\nworn,x", "t.csv, line 3: `age` is 'x'"),
        ("ambiguity: [wasserstein: {radius: 1, graph: t.csv}]", "", "t.csv has no edges"),
    ],
)
def test_the_other_tables_name_their_mistakes_too(tmp_path, key, text, expected):
    assert expected in refusal(tmp_path, f"source: model.csv\n{key}", t_csv=text)


def test_damaged_files_load_or_are_refused_and_never_crash(tmp_path):
    rng = np.random.default_rng(0)
    pieces = [b"", b'"', b",", b";", b"\n", b"\r", b"\0", b"\xff", b"-", b"nan", b"1e999", b": ", b"[", b"*"]
    files = {
        "model_csv": MACHINE.encode(),
        "p_csv": b"id,time,state,action\n1,31/01/2024,new,run\n1,29/02/2024,worn,\n",
        "t_csv": b",new,worn\nnew,0.5,0.5\nworn,0,1\n",
        "case_yml": b"source: model.csv\ntarget: {panel: p.csv}\ntruth: {matrix: {run: t.csv, fix: t.csv}}"
        b"\ndiscount: 0.9",
    }
    load(tmp_path, **files)
    refused = 0
    for name in list(files) * 50:
        start = rng.integers(len(files[name]))
        damaged = files[name][:start] + pieces[rng.integers(len(pieces))] + files[name][start + rng.integers(3) :]
        try:
            load(tmp_path, **files | {name: damaged})
        except InputError:
            refused += 1
    assert refused > 100


def test_a_space_sets_off_only_three_digits():
    assert read_table({"reward": ["1 234 567.5"]}, ["reward"]).numbers("reward") == 1234567.5
    with pytest.raises(InputError, match="Give a number"):
        read_table({"reward": ["1 2345"]}, ["reward"]).numbers("reward")


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ('"state", "next_state"\n"a, b", "c, "\n', ["a, b", "c,"]),
        ('"state", "next_state"\n"a, ""b""", "c"\n', ['a, "b"', "c"]),
        ("  state  next_state\n      a          bb\n     bb           a\n", ["a", "bb"]),
        ("state,next_state\na,b,\nb,a,\n", ["a", "b"]),
    ],
)
def test_padding_around_cells_leaves_their_labels_alone(tmp_path, text, labels):
    (tmp_path / "log.csv").write_text(text)
    assert (
        list(read_table(tmp_path / "log.csv", ("state", "next_state")).labels("state", "state", "next_state")) == labels
    )


def test_a_cell_after_a_trailing_delimiter_is_not_lost(tmp_path):
    log = "state,next_state\na,a,\na,a,7\n"
    assert "line 3: there are 3 cells" in refusal(tmp_path, "source: {log: l.csv}", l_csv=log)


def test_cells_under_no_header_are_dropped_with_a_note(tmp_path):
    (tmp_path / "log.csv").write_text("state,next_state,,\na,b,7,\n")
    (note,) = read_table(tmp_path / "log.csv", ("state", "next_state")).notes
    assert note.endswith("columns that are not used: number 3, which has no header.")


@pytest.mark.parametrize("delimiter", [" ", "\t", ","])
@pytest.mark.parametrize("quote", ['"', ""])
def test_rs_write_table_is_read(tmp_path, delimiter, quote):
    rows = [line.split(",") for line in MACHINE.splitlines()]
    rows = [rows[0], *([str(at), *row] for at, row in enumerate(rows[1:], 1))]
    text = "\n".join(delimiter.join(quote + cell + quote for cell in row) for row in rows)
    if quote or delimiter != ",":
        assert_is_machine(load(tmp_path, model_csv=text).source)
    else:
        # A decimal comma in every row would look the same.
        assert "6 cells where 5 are expected" in refusal(tmp_path, model_csv=text)


@pytest.mark.parametrize("quote", ['"', ""])
def test_rs_row_names_do_not_shift_the_columns(tmp_path, quote):
    log = "'state'\t'next_state'\t'remark'\n'1'\t1\t2\t\n'2'\t2\t1\t\n".replace("'", quote)
    assert "line 2: the rows have one cell more" in refusal(tmp_path, "source: {log: l.csv}", l_csv=log)
    assert numbers(tmp_path, "state,cost\n1,5,\n2,7,") == [5, 7]


@pytest.mark.parametrize("delimiter", [" ", ","])
def test_savetxts_header_and_footer_are_read(tmp_path, delimiter):
    header = "next_state,state\n" + delimiter.join(["state", "next_state", "probability"])
    rows = [[0, 1, 1], [1, 1, 1]]
    np.savetxt(tmp_path / "m.txt", rows, delimiter=delimiter, header=header, footer="the end")
    assert load(tmp_path, "source: m.txt").source.kernel.toarray().tolist() == [[0, 1], [0, 1]]


@pytest.mark.parametrize(
    "text", ["state cost age\na 1 70\nb  80", "state  cost  age\na      1     70\nb            80"]
)
def test_spaces_do_not_hide_an_empty_cell(tmp_path, text):
    with pytest.raises(InputError, match="line 3: there are 2 cells where 3"):
        numbers(tmp_path, text + "\nc   2   60")
    assert numbers(tmp_path, "state  cost  age\na      1     70\nb      2") == [1, 2]


def test_columns_that_have_labels_of_their_own_are_not_read_by_position():
    frame = pd.DataFrame({"state": [1, 0], "next_state": [1, 1], "probability": [1, 1]})
    with pytest.raises(InputError, match="is one dict"):
        MDP.from_frame(frame.to_dict(), discount=0.9)
    with pytest.raises(InputError, match="one index in two orders"):
        MDP.from_frame(dict(frame) | {"state": frame["state"].sort_values()}, discount=0.9)


def test_a_saved_index_is_no_feature(tmp_path):
    case = load(tmp_path, "source: model.csv\nstates: s.csv", s_csv="Unnamed: 0,state,age\n0,new,1\n1,worn,9")
    assert case.feature_names == ("age",)
