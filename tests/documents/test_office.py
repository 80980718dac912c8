"""Spreadsheets, slides, mail and EPUB."""

import datetime
import io
import sys
import zipfile
from email.message import EmailMessage

import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.chart import BarChart

from graphqa.errors import GraphQAError


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


@pytest.fixture
def read_book(read):
    def save_and_read(book, **options):
        book.save(saved := io.BytesIO())
        return read("Fares.xlsx", saved.getvalue(), **options)

    return save_and_read


def test_cells_are_read_as_they_are_shown(read_book):
    raised, struck = InlineFont(vertAlign="superscript"), InlineFont(strike=True)
    cases = [
        (0.125, "0.0%", "12.5%"),
        (0.125, "0%", "13%"),
        (0.1 + 0.2, "General", "0.3"),
        (100, "General", "100"),
        (1200, "0.##", "1200"),
        (1234.5, '#,##0.00 "€"', "1,234.50 €"),
        (-80, '_("$"* #,##0_);_("$"* \\(#,##0\\)', "-$80"),
        (80, "[$£-809]#,##0.0#", "£80.0"),
        (2500000, '0.0,,"m"', "2.5m"),
        (501, "00000", "00501"),
        (5550123, "000-0000", "555-0123"),
        (1.5e-7, "0.0E+00", "1.5e-07"),
        (True, "General", "TRUE"),
        (datetime.date(2021, 4, 5), "mm-dd-yy", "2021-04-05"),
        (datetime.date(2021, 4, 1), "mmm yyyy", "2021-04"),
        (datetime.datetime(2021, 4, 5, 9, 30), "d.m.yy h:mm", "2021-04-05 09:30"),
        (datetime.time(9, 0), "h:mm", "09:00"),
        (datetime.timedelta(hours=26), "[h]:mm", "26:00:00"),
        (CellRichText("10", TextBlock(raised, "6")), "General", "10^6"),
        (CellRichText(TextBlock(struck, "95"), "80"), "General", "80"),
    ]
    book = workbook(["Name", "Value"], *(["x", value] for value, _, _ in cases))
    for line, (_, code, _) in enumerate(cases, 2):
        book.active.cell(line, 2).number_format = code
    assert [p.text for p in read_book(book)] == [f"Name: x; Value: {c[2]}" for c in cases]


def test_merged_cells_and_several_sheets(read_book):
    book = workbook(
        ["Ferries"], [], ["Boat", "Winter", None, "Summer"], [None, "Fare", "Trips", "Fare"],
        ["Gull", 4, 2, 6], [], [None, 5, None, 7],
    )  # fmt: skip
    for cells in ("A1:D1", "A3:A4", "B3:C3", "A5:A7"):
        book.active.merge_cells(cells)
    book.create_sheet("Crew").append(["Name", "Town"])
    book["Crew"].append(["Odo", "Tarn"])
    assert [(p.title, p.headings, p.line, p.document, p.text) for p in read_book(book)] == [
        (
            "Fares",
            ("Ferries",),
            5,
            0,
            "Boat: Gull; Winter Fare: 4; Winter Trips: 2; Summer Fare: 6",
        ),
        ("Fares", ("Ferries",), 7, 1, "Boat: Gull; Winter Fare: 5; Summer Fare: 7"),
        ("Fares", ("Crew",), 2, 2, "Name: Odo; Town: Tarn"),
    ]


def test_tables_on_one_sheet_keep_their_own_headers(read_book):
    book = workbook(
        ["Boat", "Fare"], ["Gull", 4, None, "Pier", "Depth"], ["Lark", 5, None, "East", 3], [],
        ["Town", "People"], ["Tarn", 900], [], ["Vell", "n/a"], [], ["Counted in May."],
    )  # fmt: skip
    assert [p.text for p in read_book(book)] == [
        "Boat: Gull; Fare: 4",
        "Boat: Lark; Fare: 5",
        "Pier: East; Depth: 3",
        "Town: Tarn; People: 900",
        "Town: Vell; People: n/a",
        "Counted in May.",
    ]


def test_what_a_workbook_hides_is_counted(read_book):
    book = workbook(["Boat", "Cost", "Fare"], ["Gull", 1, "=B2*4"], ["Old", 2, 3], ["Lark", 4, 5])
    sheet, losses = book.active, []
    sheet.column_dimensions["B"].hidden = sheet.row_dimensions[3].hidden = True
    sheet.row_dimensions.group(4, hidden=True)
    book.create_sheet("Draft").sheet_state = "hidden"
    sheet.add_chart(BarChart())
    book.create_chartsheet().add_chart(BarChart())
    passages = read_book(book, warn=losses.append)
    assert [p.text for p in passages] == ["Boat: Gull", "Boat: Lark; Fare: 5"]
    for cause in ("no saved value are left out (1)", "cells are left out (6)", "hidden sheets"):
        assert cause in " ".join(losses)
    assert "charts are left out (2)" in " ".join(losses)


def test_a_stray_cell_cannot_make_a_sheet_endless(read_book, monkeypatch):
    monkeypatch.setattr("graphqa.documents.sheets._MAX_PLACES", 10_000)
    book = workbook(["A"])
    book.active.cell(2, 16_000, "x")
    with pytest.raises(GraphQAError, match="stray cells"):
        read_book(book)


def test_without_the_extra_the_message_names_it(read_book, monkeypatch):
    monkeypatch.delitem(sys.modules, "graphqa.documents.sheets", raising=False)
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(GraphQAError, match=r"graphqa\[office\]"):
        read_book(workbook(["A"]))


def zipped(files):
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return saved.getvalue()


def test_slides(read):
    def links(**targets):
        each = (f'<R Id="{id}" Type="/{id}" Target="{to}"/>' for id, to in targets.items())
        return f"<Rs>{''.join(each)}</Rs>"

    def shape(role, *texts, properties=""):
        lines = "".join(f"<p><pPr>{properties}</pPr><r><t>{text}</t></r></p>" for text in texts)
        return f'<sp><ph type="{role}"/><txBody>{lines}</txBody></sp>'

    def row(*texts):
        return "<tr>" + "".join(f"<tc><p><r><t>{text}</t></r></p></tc>" for text in texts) + "</tr>"

    space = 'xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships"'
    order = "".join(f'<sldId r:id="{id}"/>' for id in "bacd")
    steps = shape(
        "body", "Fill", '10</t></r><r><rPr baseline="30000"/><t>6', properties="<buAutoNum/>"
    )
    table = f"<graphicFrame><tbl>{row('Boat', 'Fare')}{row('Gull', 4)}</tbl></graphicFrame>"
    series = '<tx><v>Sold</v></tx><cat><pt idx="0"><v>May</v></pt></cat><val><formatCode>0%'
    series += '</formatCode><pt idx="0"><v>0.4</v></pt></val>'
    steps += shape("body", "Draft").replace("<sp>", '<sp><nvSpPr><cNvPr hidden="true"/></nvSpPr>')
    files = {
        "_rels/.rels": links(officeDocument="p.xml"),
        "p.xml": f"<presentation {space}><sldIdLst>{order}</sldIdLst></presentation>",
        "_rels/p.xml.rels": links(a="a.xml", b="b.xml", c="c.xml", d="d.xml"),
        "b.xml": f"<sld>{shape('ctrTitle', 'Wren lamp')}{shape('subTitle', 'By Odo')}</sld>",
        "a.xml": f"<sld><grpSp>{steps}</grpSp>{shape('title', 'Use')}{shape('sldNum', 2)}</sld>",
        "_rels/a.xml.rels": links(notesSlide="notes.xml"),
        "notes.xml": f"<notes>{shape('body', 'It is hot.')}</notes>",
        "c.xml": f'<sld show="0">{shape("body", "Draft")}</sld>',
        "d.xml": f'<sld {space}>{table}<graphicFrame><chart r:id="c"/></graphicFrame></sld>',
        "_rels/d.xml.rels": links(c="chart.xml"),
        "chart.xml": f"<chartSpace><ser>{series}</ser></chartSpace>",
    }
    losses = []
    passages = read("p1.pptx", zipped(files), warn=losses.append)
    tables = "| Boat | Fare |\n|---|\n| Gull | 4 |\n\n|  | Sold |\n|---|\n| May | 40% |"
    assert [(p.title, p.headings, p.page, p.text) for p in passages] == [
        ("Wren lamp", (), 1, "By Odo"),
        ("Wren lamp", ("Use",), 2, "1. Fill\n2. 10^6\n\nNotes: It is hot."),
        ("Wren lamp", ("Slide 4",), 4, tables),
    ]
    assert "hidden is not read (1 in all)" in losses[0] and "slide 3 is hidden" in losses[1]


def message(subject, text, **options):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "Zoë Holt <zoe@example.org>", subject
    mail["Date"] = "Mon, 05 Apr 2021 09:30:00 +0200"
    mail.set_content(text, **options)
    return mail


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_a_message(read, end):
    mail = message("Café", "It costs 9580.", charset="cp1252", cte="base64")
    mail.add_alternative("<p>It costs <s>95</s>80 €.", subtype="html", charset="cp1252")
    mail.add_attachment(b"%PDF", "application", "pdf", filename="bill.pdf")
    mail.add_attachment(message("Order", "One lamp."))
    losses = []
    first, second = read("a.eml", mail.as_bytes().replace(b"\n", end), warn=losses.append)
    assert (first.title, first.date, first.line) == ("Café", "2021-04-05", None)
    assert (
        first.text == "From: Zoë Holt <zoe@example.org>\nDate: 2021-04-05 09:30\n\nIt costs 80 €."
    )
    assert (second.title, second.document) == ("Order", 1)
    assert "attachments are not read: bill.pdf" in losses[0]


def test_a_mailbox(read):
    mails = [message("Lamp", "Sold.\n\nFrom May on.\n>From Tarn.").as_bytes(), b"junk\n"]
    mails.append(message("Vase", "Blown \nby hand.", params={"format": "flowed"}).as_bytes())
    box, losses = b"".join(b"From zoe Mon Apr  5 09:30:00 2021\n" + mail for mail in mails), []
    lamp, vase = read("inbox.mbox", box, warn=losses.append)
    assert lamp.text.endswith("Sold.\n\nFrom May on.\nFrom Tarn.")
    assert (vase.title, vase.document, vase.text[-14:]) == ("Vase", 1, "Blown by hand.")
    assert "message 2 is damaged" in losses[0]


def test_epub(read):
    items = "".join(f'<item id="{id}" href="{id}%20x.xhtml"/>' for id in "abc")
    spine = "".join(f'<itemref idref="{id}"/>' for id in "bac")
    files = {
        "META-INF/container.xml": '<container><rootfile full-path="O/book.opf"/></container>',
        "O/book.opf": f"<package><title>Tarn</title><date>1931</date>{items}{spine}</package>",
        "O/a x.xhtml": "<html><title/><h1>The mill</h1><p>It burned.</p></html>",
        "O/b x.xhtml": '<?xml version="1.0"?><html><h1>The lamp</h1><p>Zoë lit it.</p></html>',
    }
    losses = []
    passages = read("p1.epub", zipped(files), warn=losses.append)
    assert [(p.title, p.date, p.headings, p.text) for p in passages] == [
        ("Tarn", "1931", ("The lamp",), "Zoë lit it."),
        ("Tarn", "1931", ("The mill",), "It burned."),
    ]
    assert "O/c x.xhtml" in losses[0]
    files["META-INF/encryption.xml"] = '<e><CipherReference URI="O/a%20x.xhtml"/></e>'
    with pytest.raises(GraphQAError, match="is encrypted"):
        read("p1.epub", zipped(files))
