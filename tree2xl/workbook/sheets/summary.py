"""Summary: what the workbook is, whether it still matches the library, and how to read it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tree2xl.errors import counted
from tree2xl.expression.addresses import Area
from tree2xl.expression.functions import COUNTA, COUNTIF, IF, LEFT
from tree2xl.expression.nodes import Expr, WholeColumns, joined
from tree2xl.version import __version__
from tree2xl.workbook.places import Places
from tree2xl.workbook.sheets import check
from tree2xl.workbook_format.manifest import FORMAT_VERSION
from tree2xl.workbook_format.names import DATA, SUMMARY
from tree2xl.xlsx import styles
from tree2xl.xlsx.grid import Highlight, Sheet, lines_for
from tree2xl.xlsx.styles import Style

STATUS = Area(SUMMARY, 4, 2)
_WIDTH = 118
_KEY = Style(bold=True, vertical="top", wrap=True)


@dataclass(frozen=True)
class Story:
    """What Summary says of how the workbook came about."""

    facts: dict[str, str]
    lacking: str
    assumptions: list[str]
    notes: list[str]


def build(
    places: Places,
    story: Story,
    statuses: list[str],
    sheet_map: Sequence[tuple[str, str, str]],
    left_out: Sequence[tuple[str, str]],
) -> Sheet:
    """`sheet_map` has each entry's title, the sheet that it leads to, and what is there."""
    sheet = Sheet(SUMMARY, widths={1: 26, 2: _WIDTH})
    sheet.heading(
        "This workbook is the model", "Plain formulas, with no macros, calculate what the trained model predicts."
    )
    _add_status(sheet, places, Counter(statuses))
    row = STATUS.row + 2

    def section(title: str, entries: Sequence[tuple[str, str]], looks: Sequence[Style] = ()) -> int:
        nonlocal row
        if entries:
            sheet.put(row + 1, 1, title, styles.SECTION.but(borders="b"))
            sheet.put(row + 1, 2, None, Style(borders="b"))
            sheet.down(row + 2, 1, [key for key, _ in entries], looks or _KEY)
            sheet.down(row + 2, 2, [text[:5000] for _, text in entries], styles.PARAGRAPH)
            for down, (key, text) in enumerate(entries, row + 2):
                sheet.make_room(down, max(lines_for(text, _WIDTH), lines_for(key, 24)))
            row += len(entries) + 2
        return row - len(entries)

    section("What is missing", [("Prediction", story.lacking)] if story.lacking else [], [_KEY.but(ink=styles.RED)])
    section(
        "The model",
        [*story.facts.items(), ("Made with", f"tree2xl {__version__}"), ("Format version", str(FORMAT_VERSION))],
    )
    first = section("Where to look", [(title, text) for title, _, text in sheet_map], [styles.LINK] * len(sheet_map))
    sheet.links += [(Area(SUMMARY, first + place, 1), target) for place, (_, target, _) in enumerate(sheet_map)]
    section("How to read it", _guide(places))
    key = {
        ("Yellow", "A cell for you to type in. Leave all others as they are."): styles.INPUT,
        ("Orange", "The path that the What-if record takes through a tree."): Style(fill=styles.ORANGE),
        ("Red", "A high value, or one that raises the score."): Style(fill=styles.DIVERGING[-1]),
        ("Blue", "A low value, or one that lowers the score."): Style(fill=styles.DIVERGING[0]),
    }
    section("Colours", list(key), list(key.values()))
    section("Assumed", [("", assumption) for assumption in story.assumptions])
    section("Left out", left_out)
    section("Notes", [("", note) for note in story.notes])
    return sheet


def _add_status(sheet: Sheet, places: Places, saved: Counter[str]) -> None:
    shape = places.shape

    def count(word: str) -> Expr:
        return COUNTIF(check.status_area(places).ref, word)

    failed = " of the records no longer match the library. See Check."
    matched = " records match the library's own predictions."
    if not shape.records:
        text = "An empty template: paste records into Data."
    elif shape.compared:
        text = "No record is as it was supplied, so none can be compared with the library."
    else:
        text = "Not checked: the library's own predictions are not in this workbook."
    verdict = IF(count(check.OK) > 0, joined("OK: ", count(check.OK), matched), text)
    verdict = IF(count(check.FAILED) > 0, joined("FAILED: ", count(check.FAILED), failed), verdict)
    asides = {
        check.CHANGED: " changed since.",
        check.NEW: " new.",
        check.ERROR: " cannot be scored: see the errors in Score.",
    }
    formula = joined(
        verdict, *(IF(count(word) > 0, joined(" ", count(word), aside), "") for word, aside in asides.items())
    )
    if saved[check.FAILED] or saved[check.OK]:
        text = f"FAILED: {saved[check.FAILED]}{failed}" if saved[check.FAILED] else f"OK: {saved[check.OK]}{matched}"
    look = Style(bold=True, size=12, fill=styles.DOUBT_FILL, vertical="center")
    sheet.put(STATUS.row, 1, "Live check", _KEY.but(size=12, vertical="center"))
    sheet.formula(STATUS.row, STATUS.column, formula, text, look)
    sheet.heights[STATUS.row] = 24
    # A conditional format cannot read another sheet.
    faults = STATUS.cell(1, -1)
    faulty = Style('0" at fault";;', bold=True, ink=styles.RED, align="left")
    sheet.formula(faults.row, faults.column, count(check.FAILED) + count(check.ERROR), saved[check.FAILED], faulty)
    sheet.highlights.append(Highlight(STATUS, faults.ref > 0, styles.BAD_FILL, styles.RED))
    sheet.highlights.append(Highlight(STATUS, LEFT(STATUS.ref, 2).eq("OK"), styles.GOOD_FILL, styles.GREEN))

    inputs, last_row = len(places.ensemble.inputs), shape.rows + 1
    overflow = COUNTA(WholeColumns(DATA, 1, inputs)) > COUNTA(Area(DATA, 1, 1, last_row, inputs).ref)
    warning = f"Data has values below row {last_row}, the last that is scored. Ask for a workbook with more spare rows."
    sheet.formula(STATUS.row + 1, 2, IF(overflow, warning, ""), "", Style(bold=True, ink=styles.RED))


def _guide(places: Places) -> list[tuple[str, str]]:
    ensemble, shape = places.ensemble, places.shape
    combined = "averaged" if ensemble.divisor > 1 else "added up, with the base margin,"
    links = " and then ".join(dict.fromkeys(link.words for link in ensemble.links if link.words))
    to_prediction = f" The prediction comes from the margin by {links}." if links else ""
    guide = [
        (
            "A prediction",
            f"Each of the {counted(len(ensemble.trees), 'tree')} asks yes-or-no questions of a record until "
            f"it reaches a leaf. The leaves' values are {combined} to give the margin, or score: "
            f"here the {ensemble.margin_scale}.{to_prediction}",
        ),
        (
            "Your own records",
            f"Paste values into Data, down to row {shape.rows + 1:,}, and read the results in the same row of Score. "
            "An empty cell is a missing value. Clear cells; do not cut them or delete their rows.",
        ),
        (
            "Errors",
            (
                "#VALUE! means text where a number belongs. #N/A or #NUM! means a value that the model does not "
                "take, such as an unknown label."
            ),
        ),
        (
            "Thresholds",
            "A condition shows the short form of its threshold. The formulas use 'Compared with', "
            "which also allows for how "
            "the library rounds its inputs. The two part only for inputs of more than seven digits.",
        ),
        (
            "Nested IFs",
            "A tree is a nested IF by nature. Each reads its thresholds from the table on its tree's sheet, "
            "so what you read "
            "there is what calculates. A very large tree goes on in columns that take one level each.",
        ),
    ]
    if shape.contributions:
        guide.append(
            (
                "Reasons",
                (
                    "They say what moved this record's score away from the base value, the model's average. "
                    "They describe the model, not cause and effect."
                ),
            )
        )
    if places.tree_columns.counted_classes:
        guide.append(("Weak leaves", "A leaf is marked 'mixed' when no class has two thirds of its records in Data."))
    return guide
