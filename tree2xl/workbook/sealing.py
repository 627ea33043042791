"""The seal of each sheet, taken as it is written."""

from tree2xl.expression.rendering import Formula
from tree2xl.workbook_format.seal import Block, SheetSeal, Token, constant_token, formula_token, whole_seal
from tree2xl.xlsx.grid import Run, Sheet, listed_values


class Seals:
    def __init__(self) -> None:
        self.sheets: list[SheetSeal] = []

    @property
    def whole(self) -> str:
        return whole_seal(self.sheets)

    def add(self, sheet: Sheet) -> Sheet:
        blocks: list[Block] = []
        cells: list[list[Token]] = []
        runs = (run for run in sheet.runs if run.count and not run.is_input)
        for run in sorted(runs, key=lambda run: (run.column, run.row)):
            above = blocks[-1] if blocks else None
            if isinstance(run.formula, Formula):
                blocks.append(Block(run.column, run.row, run.count, is_filled=True))
                cells.append([formula_token(run.formula.in_row(run.row))])
            elif above and not above.is_filled and (above.column, above.rows.stop) == (run.column, run.row):
                blocks[-1] = above._replace(height=above.height + run.count)
                cells[-1] += _tokens(run)
            else:
                blocks.append(Block(run.column, run.row, run.count, is_filled=False))
                cells.append(_tokens(run))
        self.sheets.append(SheetSeal.of(sheet.name, blocks, cells))
        return sheet


def _tokens(run: Run) -> list[Token]:
    values = listed_values(run.values)
    values += [None] * (run.count - len(values))
    if not isinstance(run.formula, list):
        return list(map(constant_token, values))
    return [formula_token(each.text) if each else constant_token(value) for each, value in zip(run.formula, values)]
