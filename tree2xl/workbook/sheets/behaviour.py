"""Behaviour: which way the prediction moves with each number, and its largest cliff."""

from tree2xl.errors import counted
from tree2xl.explain.exact.behaviour import FALLS, NEITHER, RISES, UNDECIDED, Jump, declared
from tree2xl.explain.explainer import Explainer
from tree2xl.expression.addresses import Area
from tree2xl.ir import sentence_case
from tree2xl.workbook.effects import short_text
from tree2xl.workbook.sheets.curves import CHARTED_OUTPUTS
from tree2xl.workbook.snapshots import Snapshots
from tree2xl.xlsx import styles
from tree2xl.xlsx.grid import Sheet, lines_for
from tree2xl.xlsx.styles import Style

BEHAVIOUR = "Behaviour"
_MOST_ROWS = 200
_VERDICTS = {
    RISES: "Only rises (proved)",
    FALLS: "Only falls (proved)",
    NEITHER: "Rises and falls",
    UNDECIDED: "Undecided",
}
_COLUMNS = {
    "Feature": 33,
    "As it grows, the prediction": 19,
    "Constraint in training": 12,
    "Its largest cliff": 54,
    "Examples to try in What-if": 56,
}
_TEXT = Style(wrap=True, vertical="center", size=10, borders="b")


def numbers_in(explainer: Explainer) -> list[int]:
    """The numeric inputs that the model uses, the strongest first."""
    return [index for index in explainer.ranking if explainer.conditions.domains[index].is_ordered]


def _whose(jump: Jump) -> str:
    return "the typical record" if jump.record is None else f"record {jump.record}"


def _where(jump: Jump) -> str:
    return f"from {jump.before:.14g} to {jump.at:.14g}"


def _row(explainer: Explainer, index: int, output: int) -> list[str]:
    behaviour, is_exact = explainer.exact.behaviour, explainer.exact.stretches(index).is_exact
    verdict, cliff, examples = behaviour.verdict(index, output), behaviour.cliff(index, output), ""
    rise, fall = behaviour.examples(index, output)
    if rise and fall:
        examples = f"Rises for {_whose(rise)} {_where(rise)}.\nFalls for {_whose(fall)} {_where(fall)}."
    elif verdict == UNDECIDED:
        unseen = "fall" if rise else "rise"
        examples = f"No record was found to {unseen if rise or fall else 'move'}, but another might."
    jump = "None, among these records."
    if cliff:
        size = short_text(float(f"{abs(cliff.size):.3g}"))
        jump = f"{sentence_case(_where(cliff))}, {_whose(cliff)} {'jumps' if cliff.size > 0 else 'drops'} by {size}."
    told = {RISES: "only rises", FALLS: "only falls"}.get(declared(explainer.ensemble, index), "none known")
    return [explainer.names[index], _VERDICTS[verdict], told, jump + ("" if is_exact else " On a grid."), examples]


def build(snapshots: Snapshots) -> Sheet:
    explainer, sheet = snapshots.explainer, Sheet(BEHAVIOUR)
    ensemble, searched = explainer.ensemble, len(explainer.exact.behaviour.rows)
    outputs = [ensemble.main_output] if ensemble.is_binary else list(range(ensemble.output_count))[:CHARTED_OUTPUTS]
    every = numbers_in(explainer)
    shown, among = every[: _MOST_ROWS // len(outputs)], counted(searched, "record") if searched else "a typical record"
    row = sheet.heading(
        "How the prediction behaves",
        (
            f"Snapshot. Each feature moves alone. Cliffs and examples are sought among {among}, at every value "
            "where a tree cuts."
        ),
        (
            "A proof holds for every record and every number, blanks aside. Undecided means no proof, and no "
            "example against."
        ),
        *([f"It shows the {len(shown)} strongest of {len(every):,} numbers."] if len(shown) < len(every) else []),
    )
    for output in outputs:
        scale = ensemble.prediction_scale + (f": {explainer.output_names[output]}" if ensemble.output_count > 1 else "")
        sheet.put(row, 1, sentence_case(scale), styles.SECTION)
        rows = [_row(explainer, index, output) for index in shown]
        for column, ((header, width), texts) in enumerate(zip(_COLUMNS.items(), zip(*rows)), 1):
            sheet.header(row + 1, column, header, width)
            sheet.down(row + 2, column, texts, _TEXT.but(bold=True, fill=styles.PALE) if column == 1 else _TEXT)
            for down, text in enumerate(texts, row + 2):
                sheet.make_room(down, sum(lines_for(line, width) for line in text.split("\n")), line_height=14)
        sheet.repeated_row = row + 1 if len(outputs) == 1 else 0
        row += len(rows) + 3
    sheet.print_area = Area(BEHAVIOUR, 1, 1, row, len(_COLUMNS))
    return sheet
