"""Summary: what the workbook is, whether it still matches the library, and how to read it."""

from collections import Counter
from collections.abc import Sequence

from tree2xl.errors import counted
from tree2xl.version import __version__
from tree2xl.workbook import styles
from tree2xl.workbook.addresses import Area, letters, prefix
from tree2xl.workbook.contents import Contents
from tree2xl.workbook.grid import Highlight, Sheet, lines_for
from tree2xl.workbook.layout import DATA, SUMMARY
from tree2xl.workbook.plan import FORMAT_VERSION
from tree2xl.workbook.sheets import check
from tree2xl.workbook.styles import Style

STATUS = Area(SUMMARY, 4, 2)
_WIDTH = 118
_KEY = Style(bold=True, vertical="top", wrap=True)


def build(contents: Contents, sheet_map: Sequence[tuple[str, str, str]], left_out: Sequence[tuple[str, str]]) -> Sheet:
    """`sheet_map` has each entry's title, the sheet that it leads to, and what is there."""
    sheet = Sheet(SUMMARY, widths={1: 26, 2: _WIDTH})
    sheet.heading(
        "This workbook is the model", "Plain formulas, with no macros, calculate what the trained model predicts."
    )
    _add_status(sheet, contents)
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

    ensemble = contents.ensemble
    section(
        "What is missing", ([("Prediction", ensemble.lacking)] if ensemble.lacking else []), [_KEY.but(ink=styles.RED)]
    )
    section(
        "The model",
        [*contents.facts.items(), ("Made with", f"tree2xl {__version__}"), ("Format version", str(FORMAT_VERSION))],
    )
    first = section("Where to look", [(title, text) for title, _, text in sheet_map], [styles.LINK] * len(sheet_map))
    sheet.links += [(Area(SUMMARY, first + place, 1), target) for place, (_, target, _) in enumerate(sheet_map)]
    section("How to read it", _guide(contents))
    key = {
        ("Yellow", "A cell for you to type in. Leave all others as they are."): styles.INPUT,
        ("Orange", "The path that the What-if record takes through a tree."): Style(fill=styles.ORANGE),
        ("Red", "A high value, or one that raises the score."): Style(fill=styles.DIVERGING[-1]),
        ("Blue", "A low value, or one that lowers the score."): Style(fill=styles.DIVERGING[0]),
    }
    section("Colours", list(key), list(key.values()))
    section("Assumed", [("", assumption) for assumption in contents.assumptions])
    section("Left out", left_out)
    section("Notes", [("", note) for note in contents.notes])
    return sheet


def _add_status(sheet: Sheet, contents: Contents) -> None:
    layout, rows = contents.layout, contents.plan.rows
    statuses, saved = check.status_area(layout).ref(), Counter(check.statuses(contents))

    def count(word: str) -> str:
        return f'COUNTIF({statuses},"{word}")'

    def clause(word: str, text: str) -> str:
        return f'IF({count(word)}>0," "&{count(word)}&"{text}","")'

    failed, matched = (
        " of the records no longer match the library. See Check.",
        " records match the library's own predictions.",
    )
    unchecked = "Not checked: the library's own predictions are not in this workbook."
    verdict = (
        f'IF({count(check.FAILED)}>0,"FAILED: "&{count(check.FAILED)}&"{failed}",IF({count(check.OK)}>0,"OK: '
        f'"&{count(check.OK)}&"{matched}","{{}}"))'
    )
    empty = (
        "No record is as it was supplied, so none can be compared with the library."
        if contents.plan.records
        else "An empty template: paste records into Data."
    )
    formula = verdict.format(empty) if contents.plan.checked else f'"{unchecked if contents.plan.records else empty}"'
    asides = {
        check.CHANGED: " changed since.",
        check.NEW: " new.",
        check.ERROR: " cannot be scored: see the errors in Score.",
    }
    formula += "".join(f"&{clause(word, aside)}" for word, aside in asides.items())
    text = unchecked if contents.plan.records else empty
    if saved[check.FAILED] or saved[check.OK]:
        text = f"FAILED: {saved[check.FAILED]}{failed}" if saved[check.FAILED] else f"OK: {saved[check.OK]}{matched}"
    look = Style(bold=True, size=12, fill=styles.DOUBT_FILL, vertical="center")
    sheet.put(STATUS.row, 1, "Live check", _KEY.but(size=12, vertical="center"))
    sheet.formula(STATUS.row, 2, formula, text, look)
    sheet.heights[STATUS.row] = 24
    sheet.highlights.append(
        Highlight(
            STATUS,
            f'OR(LEFT({STATUS.local},6)="FAILED",ISNUMBER(FIND("errors",{STATUS.local})))',
            styles.BAD_FILL,
            styles.RED,
        )
    )
    sheet.highlights.append(Highlight(STATUS, f'LEFT({STATUS.local},2)="OK"', styles.GOOD_FILL, styles.GREEN))

    last = letters(len(contents.ensemble.inputs))
    overflow = f"COUNTA({prefix(DATA)}$A:${last})>COUNTA({prefix(DATA)}$A$1:${last}${rows + 1})"
    warning = f"Data has values below row {rows + 1}, the last that is scored. Ask for a workbook with more spare rows."
    sheet.formula(STATUS.row + 1, 2, f'IF({overflow},"{warning}","")', "", Style(bold=True, ink=styles.RED))


def _guide(contents: Contents) -> list[tuple[str, str]]:
    ensemble, plan = contents.ensemble, contents.plan
    combined = "averaged" if ensemble.divisor > 1 else "added up, with the base margin,"
    links = " and then ".join(_LINK_WORDS[link.kind] for link in ensemble.links)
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
            f"Paste values into Data, down to row {plan.rows + 1:,}, and read the results in the same row of Score. "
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
    if plan.contributions:
        guide.append(
            (
                "Reasons",
                (
                    "They say what moved this record's score away from the base value, the model's average. "
                    "They describe the model, not cause and effect."
                ),
            )
        )
    if contents.layout.tree_columns.counted_classes:
        guide.append(("Weak leaves", "A leaf is marked 'mixed' when no class has two thirds of its records in Data."))
    return guide


_LINK_WORDS = {
    "sigmoid": "the sigmoid, which turns log-odds into a probability",
    "softmax": "the softmax, which turns the classes' margins into probabilities",
    "exp": "taking its exponential",
    "expm1": "taking its exponential, less 1",
    "softplus": "the softplus",
    "step": "asking whether it is above 0",
    "square": "squaring it and keeping its sign",
    "sort": "sorting the quantiles",
    "expectiles": "adding each softplus to the expectile before",
}
