import csv
import re
from datetime import date, datetime, time, timedelta
from pathlib import Path
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from openpyxl import Workbook
from openpyxl.utils.datetime import MAC_EPOCH

import harnesslab as hl
from harnesslab.files.table import read_table

SHEET, STRINGS = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"
ROWS = [["id", "text", "expected"], ["a1", "café", "00420"], ["a2", "NA", 80]]
CASES = [hl.Case("a1", {"text": "café"}, "00420"), hl.Case("a2", {"text": "NA"}, "80")]


def book(rows=ROWS):
    workbook = Workbook()
    for row in rows:
        workbook.active.append(row)
    return workbook


def saved(workbook, name="g.xlsx"):
    workbook.save(name)
    return name


def edited(name, part, pattern, replacement):
    """Change a workbook's XML, to store things as other programs do."""
    with ZipFile(name) as archive:
        parts = {one: archive.read(one).decode() for one in archive.namelist()}
    parts[part], count = re.subn(pattern, lambda _: replacement, parts.get(part, ""), count=1)
    assert count
    with ZipFile(name, "w", ZIP_DEFLATED) as archive:
        for one, text in parts.items():
            archive.writestr(one, text)
    return name


def with_cell(xml):
    """A golden set whose one input is the cell A2."""
    return edited(saved(book([["text", "expected"], [1, "x"]])), SHEET, '<c r="A2".*?</c>', xml)


def with_shared_string(xml):
    name = with_cell('<c r="A2" t="s"><v>2</v></c>')
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    cells = "".join(f'<c t="s"><v>{n}</v></c>' for n in (0, 1)), '<c t="s"><v>2</v></c><c><v>1</v></c>'
    edited(name, SHEET, "<row.*</row>", "".join(f"<row>{row}</row>" for row in cells))
    edited(
        name, "[Content_Types].xml", "(?=</Types>)", f'<Override PartName="/{STRINGS}" ContentType="{kind}"/>'
    )
    strings = f"<si><t>text</t></si><si><t>expected</t></si><si>{xml}</si>"
    space = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    return edited(name, STRINGS, "(?s).*", f'<sst xmlns="{space}">{strings}</sst>')


def text_of(name):
    return hl.read_golden(name)[0].inputs["text"]


@pytest.mark.parametrize("name", ["g.xlsx", "g.XLSM"])
def test_titles_margins_and_other_sheets(name):
    workbook = book([["Golden set", None, "#N/A"], [], [None, "ID ", "text", None, "Expected"]])
    workbook.active.append([None, "a1", "café", None, "00420"])
    workbook.active.append([" "])
    workbook.active.append([None, "a2", "NA", None, 80])
    workbook.active.merge_cells("A1:B1")
    workbook.create_sheet("Notes", 0).append(["a", "wide", "row", "of", "notes", "=1/0"])
    assert hl.read_golden(saved(workbook, name)) == CASES
    table = read_table(name, lambda row: "ID" in row)
    assert [table.where(line) for line in table.lines] == [f"{name}, sheet 'Sheet', row {n}" for n in (4, 6)]


@pytest.mark.parametrize(
    ("value", "code", "text"),
    [
        (80.0, "General", "80"),
        (0.1 + 0.7, "General", "0.8"),
        (0.00001, "General", "0.00001"),
        (-3, "General", "-3"),
        (1.5e20, "General", "1.5E+20"),
        (7, "000", "007"),
        (1234, "000", "1234"),
        (7, "@", "7"),
        (7, '"INV-"0000', "INV-0007"),
        (21340001, "00000\\-0000", "02134-0001"),
        (4.5, "0.00", "4.50"),
        (0.5, "#.##", "0.5"),
        (0.5, ".00", "0.50"),
        (100, "0.##", "100"),
        (0, "0.00", "0.00"),
        (0.004, "0.00", "0.004"),
        (0.6, "0", "0.6"),
        (1250, "#,##0.00", "1250.00"),
        (-1250, "#,##0.00;[Red]#,##0.00", "-1250.00"),
        (4.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_)', "$4.50"),
        (4.5, "#,##0\\ [$€-407]", "4.5 €"),
        (0.07, "0%", "7%"),
        (1500, "0.00E+00", "1500"),
        (1500, '0,"k"', "1500"),
        (1.5, "# ?/?", "1.5"),
        (True, "General", "TRUE"),
        (date(2026, 1, 2), "dd/mm/yyyy", "2026-01-02"),
        (datetime(2026, 1, 2), "yyyy-mm-dd h:mm:ss", "2026-01-02"),
        (datetime(2026, 1, 2, 13, 30), "yyyy-mm-dd h:mm:ss", "2026-01-02 13:30:00"),
        (time(13, 30), "hh:mm", "13:30"),
        (timedelta(hours=30, seconds=5), "[h]:mm:ss", "30:00:05"),
    ],
)
def test_cells_become_text(value, code, text):
    workbook = book([["text", "expected"], [value, "x"]])
    workbook.active["A2"].number_format = code
    assert text_of(saved(workbook)) == text


@pytest.mark.parametrize(("setting", "value"), [("epoch", MAC_EPOCH), ("iso_dates", True)])
def test_other_ways_to_store_a_date(setting, value):
    workbook = book([["text", "expected"], [date(2026, 1, 2), "x"]])
    setattr(workbook, setting, value)
    assert text_of(saved(workbook)) == "2026-01-02"


@pytest.mark.parametrize(
    ("xml", "text"),
    [
        ('<c r="A2"><f>1+1</f><v>2</v></c>', "2"),
        ('<c r="A2" t="str"><f>""</f><v></v></c>', ""),
        ('<c r="A2" t="str"><f>B1</f><v>a_x000D_b</v></c>', "a\rb"),
        ('<c r="A2"><v>0.30000000000000004</v></c>', "0.3"),
        ("<c><v>9007199254740993</v></c>", "9007199254740993"),
    ],
)
def test_stored_cells(xml, text):
    assert text_of(with_cell(xml)) == text


@pytest.mark.parametrize(
    ("xml", "text"),
    [
        ("<t>a_x000D_\nb</t>", "a\r\nb"),
        ("<t>_x005F_x000D_ x005F_</t>", "_x000D_ x005F_"),
        ("<t>_xD83D__xDE00_</t>", "😀"),
        ('<r><t>bold </t></r><r><t>plain</t></r><rPh sb="0" eb="4"><t>guide</t></rPh>', "bold plain"),
    ],
)
def test_escapes_and_styled_text(xml, text):
    assert text_of(with_shared_string(xml)) == text
    assert text_of(with_cell(f'<c r="A2" t="inlineStr"><is>{xml}</is></c>')) == text


@pytest.mark.slow
@seed(1)
@settings(max_examples=30)
@given(st.lists(st.sampled_from(["_x000D_", "_x005F", "_", " ", "=A1", "\r\n"]) | st.text(), max_size=6))
def test_any_text_reads_back_unchanged(pieces):
    text = "".join(pieces)
    stored = re.sub("_(?=x)|[\0-\x1f\ufffe\uffff]", lambda found: f"_x{ord(found[0]):04X}_", text)
    assert text_of(with_shared_string(f"<t>{escape(stored)}</t>")) == text


@seed(2)
@settings(max_examples=20)
@given(
    st.lists(
        st.tuples(st.integers(-(10**14), 10**14), st.dates(date(1901, 1, 1)), st.integers(0, 10**9)),
        min_size=1,
        max_size=5,
        unique=True,
    )
)
def test_a_workbook_gives_the_cases_and_ids_of_its_csv(rows):
    header = ["count", "day", "total", "expected"]
    workbook = book([header, *([count, day, cents / 100, True] for count, day, cents in rows)])
    for cell in workbook.active["C"]:
        cell.number_format = "0.00"
    with Path("g.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *([n, day, f"{c / 100:.2f}", "TRUE"] for n, day, c in rows)])
    assert hl.read_golden(saved(workbook)) == hl.read_golden("g.csv")


def test_a_date_in_a_built_in_asian_format():
    workbook = book([["text", "expected"], [46024, "x"]])
    workbook.active["A2"].number_format = "0.00"
    assert text_of(edited(saved(workbook), "xl/styles.xml", 'numFmtId="2"', 'numFmtId="31"')) == "2026-01-02"


def test_a_formula_for_text_needs_its_value_too():
    with pytest.raises(hl.InputError, match="cell A2 is a formula with no saved value"):
        hl.read_golden(with_cell('<c r="A2" t="str"><f>B1</f></c>'))


def test_a_wrong_dimension_loses_no_rows():
    assert hl.read_golden(edited(saved(book()), SHEET, 'ref="A1:C3"', 'ref="A1:A1"')) == CASES


def test_attempts():
    rows = [["Case", "Correct", "Cost"], [7, True, 0.004], ["007", 0, None], ["x", None, 1]]
    frame = hl.read_attempts(saved(book(rows))).frame
    assert frame["case"].tolist() == ["7", "007", "x"]
    assert frame["correct"].astype("Int64").fillna(-1).tolist() == [1, 0, -1]
    assert frame["cost"].fillna(-1).tolist() == [0.004, -1, 1]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["a3", "#N/A", "x"], "g.xlsx, sheet 'Sheet', row 4: cell B4 holds the error #N/A"),
        (["a3", "=1+1", "x"], "row 4: cell B4 is a formula with no saved value"),
        (["=A1", "=B1", "=C1"], "row 4: cell A4 is a formula"),
        (["a3", "t", "x", "stray"], "row 4: column 4 has a value but no header"),
        (["a3", "t"], "row 4: the case is unlabelled"),
        (ROWS[0], "row 4: the header is there again"),
    ],
)
def test_bad_rows(row, message):
    with pytest.raises(hl.InputError, match=message):
        hl.read_golden(saved(book([*ROWS, row])))


def test_the_zero_that_stands_in_for_a_formulas_value():
    name = with_cell('<c r="A2"><f>1-1</f><v>0</v></c>')
    with pytest.raises(hl.InputError, match="no saved value"):
        hl.read_golden(name)
    assert text_of(edited(name, "xl/workbook.xml", 'fullCalcOnLoad="1"', "")) == "0"


@pytest.mark.parametrize(("area", "row"), [("B2:B3", 3), ("A2:B2", 2)])
def test_merged_cells_are_refused(area, row):
    workbook = book()
    workbook.active.merge_cells(area)
    with pytest.raises(hl.InputError, match=f"row {row}: the cells {area} are merged"):
        hl.read_golden(saved(workbook))


def test_the_sheet_must_be_clear():
    workbook = book()
    workbook.copy_worksheet(workbook.active)
    with pytest.raises(hl.InputError, match="the sheets 'Sheet', 'Sheet Copy' each hold"):
        hl.read_golden(saved(workbook))
    with pytest.raises(hl.InputError, match="no column 'answer'"):
        hl.read_golden("g.xlsx", expected="answer")
    with pytest.raises(hl.InputError, match="is empty"):
        hl.read_golden(saved(book([])))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.csv", None, "is a workbook or a zip file"),
        ("g.xls", None, r"Save it as .*\.xlsx"),
        ("g.xls", b"\xd0\xcf\x11\xe0\xa1\xb1", "old Excel file"),
        ("g.xlsx", b"\xd0\xcf\x11\xe0\xa1\xb1", "has a password"),
        ("g.xlsx", b"id,expected\na,1\n", "not a workbook"),
        ("g.xlsx", b"PK\x03\x04 cut short", "is damaged"),
    ],
)
def test_a_name_that_lies(name, content, message):
    Path(name).write_bytes(content or Path(saved(book())).read_bytes())
    with pytest.raises(hl.InputError, match=message):
        hl.read_golden(name)


def test_limits(monkeypatch):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    name = with_cell('<c t="str"><v>&e10;</v></c>')
    edited(name, SHEET, "(?=<worksheet)", f'<!DOCTYPE worksheet [<!ENTITY e0 "{"x" * 999}">{entities}]>')
    with pytest.raises(hl.InputError, match="is damaged"):
        hl.read_golden(name)
    monkeypatch.setattr("harnesslab.files.workbook.MAX_BYTES", 100_000)
    with pytest.raises(hl.InputError, match="unzips to more than the limit"):
        hl.read_golden(edited(saved(book()), SHEET, "(?=<row)", " " * 100_000))
