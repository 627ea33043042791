"""Hold What-if to the model: from its results, through its workings, to the typed values and the record on Data."""

from tree2xl.checking.proof.cells import Cells, Column, Rows
from tree2xl.checking.proof.scoring import LeafSum, Meaning, Scoring
from tree2xl.expression.addresses import Area, area_of, here
from tree2xl.expression.matching import Match, match
from tree2xl.expression.nodes import Expr, Literal
from tree2xl.expression.parsing import pattern
from tree2xl.ir import Ensemble, margin_variables
from tree2xl.ir.results import PREDICTION, shown_results
from tree2xl.workbook_format.manifest import WhatIfMap
from tree2xl.workbook_format.names import DATA, WHAT_IF, WHAT_IF_WORKINGS

_TYPED_ROW, _STARTING_ROW = 2, 3
_OF_CHOSEN = pattern("INDEX(margins,1,chosen)")
_CHANGES = [pattern("typed-starting"), pattern("IF(EXACT(typed,starting),same,differs)")]
_RAW = pattern('IF(EXACT(cell,missing),"",cell)')
_USED = [pattern('IF(typed="",starting,typed)'), pattern('IF(typed="",starting,IF(typed="missing",missing,typed))')]
_STARTING = pattern('IF(chosen=0,typical,IF(INDEX(data,chosen)="",missing,INDEX(data,chosen)))')
_CHOSEN = pattern('IF(record="",0,IF(is_record,record,NA()))')


class WhatIfProof:
    def __init__(self, cells: Cells, ensemble: Ensemble, places: WhatIfMap) -> None:
        self._cells, self._ensemble, self._places = cells, ensemble, places
        self.missing_word = ""
        """What to type for a missing value."""
        last = _STARTING_ROW + (places.curve.height if places.curve else 0)
        self.scoring = Scoring(Rows(cells, _TYPED_ROW, last), ensemble, self._input_in, has_spare_rows=False)

    def prove(self) -> None:
        cells, ensemble, titles = self._cells, self._ensemble, self._places.results
        results = shown_results(ensemble)
        for index, source in enumerate(ensemble.inputs):
            with cells.going_on():
                cells.expect(self._places.features.cell(index), source.name)
        for place, title in enumerate([result.title for result in results] or [PREDICTION]):
            with cells.going_on():
                cells.expect(titles.cell(place), title)
                (column,) = self._shown_beside(titles.cell(place), 1)
                if results:
                    self.scoring.prove(column, results[place].expression)
                else:
                    self.scoring.prove_no_prediction(column)
        count = ensemble.margin_count
        margins: list[Meaning] = [*margin_variables(count)] if results else [*map(LeafSum, range(count))]
        with cells.going_on():
            for column, margin in zip(self._shown_beside(titles.cell(max(1, len(results))), count), margins):
                self.scoring.prove(column, margin)
        if features := self.scoring.features:
            for row in range(_TYPED_ROW, self.scoring.rows.last + 1):
                with cells.going_on():
                    cells.expect(Area(features.in_use.sheet, row, features.in_use.number), row - 1)

    def _shown_beside(self, title: Area, count: int) -> list[Column]:
        """The columns of the workings that a result comes from. Of several, the reader chooses one."""
        areas: list[Area] = []
        for right, row in ((1, _TYPED_ROW), (2, _STARTING_ROW)):
            cell = title.cell(0, right)
            formula = self._cells.formula(cell)
            found = match(_OF_CHOSEN, formula) if count > 1 else None
            area = area_of(found["margins"] if found else formula)
            wanted = (WHAT_IF_WORKINGS, row, areas[0].column if areas else area and area.column, 1, count)
            if area is None or area != wanted or (count > 1 and not found):
                raise self._cells.unexpected(cell, "this result from What-if's workings")
            areas.append(area)
        change = self._matched(_CHANGES, title.cell(0, 3), "the change")
        if (change["typed"], change["starting"]) != tuple(here(title.column + right, WHAT_IF) for right in (1, 2)):
            raise self._cells.unexpected(title.cell(0, 3), "the change")
        return [Column(WHAT_IF_WORKINGS, areas[0].column + right) for right in range(count)]

    def _matched(self, patterns: list[Expr], cell: Area, wanted: str) -> Match:
        formula = self._cells.formula(cell)
        found = next(filter(None, (match(each, formula) for each in patterns)), None)
        if found is None:
            raise self._cells.unexpected(cell, wanted)
        return found

    def _input_in(self, column: Column) -> int | None:
        """The input whose value used, and whose starting value, this column of the workings holds."""
        cells, names = self._cells, self._places.features
        if column.sheet != WHAT_IF_WORKINGS:
            return None
        raw = [Area(column.sheet, row, column.number) for row in (_TYPED_ROW, _STARTING_ROW)]
        of_used, of_starting = (self._matched([_RAW], cell, "a value from What-if") for cell in raw)
        used, word = cells.area(of_used["cell"], raw[0], "a value from What-if"), of_used["missing"]
        index = used.row - names.row
        if not 0 <= index < len(self._ensemble.inputs) or used != names.cell(index, 3):
            raise cells.unexpected(raw[0], "a value from What-if")
        if (
            not isinstance(word, Literal)
            or not isinstance(word.value, str)
            or word.value in self._ensemble.inputs[index].labels
        ):
            raise cells.unexpected(raw[0], "a value from What-if")
        self.missing_word = word.value
        if (of_starting["cell"], of_starting["missing"]) != (names.cell(index, 2).ref, word):
            raise cells.unexpected(raw[1], "the starting record's value from What-if")
        with cells.going_on():
            found = self._matched(_USED, used, "the typed value, or else the starting one")
            beside = tuple(here(names.column + right, WHAT_IF) for right in (1, 2))
            if (found["typed"], found["starting"]) != beside or found.holes.get("missing", word) != word:
                raise cells.unexpected(used, "the typed value, or else the starting one")
        with cells.going_on():
            self._prove_starting(names.cell(index, 2), index, word)
        return index

    def _prove_starting(self, cell: Area, index: int, word: Expr) -> None:
        wanted = "the chosen record's value from Data"
        found = self._matched([_STARTING], cell, wanted)
        data, chosen = (self._cells.area(found[name], cell, wanted) for name in ("data", "chosen"))
        if (data.sheet, data.row, data.column, data.width) != (DATA, 2, index + 1, 1) or found["missing"] != word:
            raise self._cells.unexpected(cell, wanted)
        if self._matched([_CHOSEN], chosen, "the chosen record's number")["record"] != self._places.record.ref:
            raise self._cells.unexpected(chosen, "the chosen record's number")
