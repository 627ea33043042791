"""Hold every cell that is not an input to the digests that were stored at export."""

from collections.abc import Iterator

from tree2xl.checking.report import Problem
from tree2xl.expression.addresses import Area
from tree2xl.expression.spelling import as_we_spell
from tree2xl.progress import progress
from tree2xl.workbook_format.seal import Block, SheetSeal, Token, constant_token, formula_token
from tree2xl.xlsx.reading import SavedBook
from tree2xl.xlsx.saved_sheet import SavedColumn, SavedSheet
from tree2xl.xlsx.values import briefly

_PROBLEMS_ON_A_SHEET = 20


def sealed_cells(seals: list[SheetSeal]) -> int:
    return sum(block.height for seal in seals for block in seal.blocks)


def broken_seals(book: SavedBook, seals: list[SheetSeal], rows_made: int, rows: int) -> Iterator[Problem]:
    """Formulas that were made for `rows_made` records may since have been filled down for `rows`."""
    for seal in progress(seals, "Checking the seal"):
        if seal.sheet not in book.parts:
            yield Problem.missing_sheet(seal.sheet)
            continue
        sheet = book[seal.sheet]
        faults = (*_odd_rows(sheet, seal, rows_made + 1, rows + 1), *_changes(sheet, seal))
        yield from faults[:_PROBLEMS_ON_A_SHEET]


def _odd_rows(sheet: SavedSheet, seal: SheetSeal, last_made: int, last: int) -> Iterator[Problem]:
    for block in seal.blocks:
        if block.is_filled:
            column, end = sheet[block.column], block.rows[-1]
            if (block.row, end) == (2, last_made):
                end = max((row for row in column.rows_below(end) if row <= last), default=end)
            usual, odd = column.filled(block.row, end)
            yield from (_changed(sheet, block.column, row) for row in (odd if usual else ()))


def _tokens(column: SavedColumn, block: Block, respell: bool) -> list[Token]:
    def token(text: str) -> str:
        return formula_token(as_we_spell(text) if respell else text)

    if block.is_filled:
        return [token(column.filled(block.row, block.rows[-1])[0] or "")]
    tokens = list(map(constant_token, map(column.constants.get, block.rows)))
    for run in column.runs_within(block.row, block.rows[-1]):
        for row in range(max(run.first, block.row), min(run.last, block.rows[-1]) + 1):
            tokens[row - block.row] = token(run.in_row(row))
    return tokens


def seal_as_it_stands(sheet: SavedSheet, seal: SheetSeal, respell: bool) -> SheetSeal:
    cells = [_tokens(sheet[block.column], block, respell) for block in seal.blocks]
    return SheetSeal.of(seal.sheet, seal.blocks, cells, seal.on_edges)


def _changes(sheet: SavedSheet, seal: SheetSeal) -> Iterator[Problem]:
    # Respelling every formula takes time, and is needed only once another program has saved them.
    for respell in (False, True):
        now = seal_as_it_stands(sheet, seal, respell)
        if now.digest == seal.digest:
            return
    changes = list(seal.changes(now))
    if not changes:
        yield Problem(f"The sheet {sheet.name} is not as it was sealed.", sheet.name)
    for block, row in changes:
        if row is None:
            area = Area(sheet.name, block.row, block.column, block.height)
            yield Problem.at(area, "has several cells that are not as they were sealed.")
        else:
            yield _changed(sheet, block.column, row)


def _changed(sheet: SavedSheet, column: int, row: int) -> Problem:
    formula = sheet[column].formula(row)
    holds = briefly(sheet[column].constants.get(row)) if formula is None else f"={briefly(formula)}"
    return Problem.at(Area(sheet.name, row, column), f"is not as it was sealed. It now holds {holds}")
