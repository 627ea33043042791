"""The columns that take the trees' values to a prediction, one step each. Score and What-if share them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tree2xl.arrays import Floats
from tree2xl.evaluate import Scores
from tree2xl.ir import Ensemble, plain
from tree2xl.links import LARGEST_EXPONENT, Link
from tree2xl.workbook.addresses import across, here
from tree2xl.workbook.constants import Constants
from tree2xl.workbook.grid import Lookup

NO_PREDICTION = "unknown: see Summary"
_LINK_TITLES = {
    "sigmoid": "Sigmoid",
    "softmax": "Softmax",
    "exp": "Exponential",
    "expm1": "Exponential less 1",
    "softplus": "Softplus",
    "step": "1 if margin above 0",
    "square": "Signed square",
    "sort": "In rising order",
    "expectiles": "Running sum of softplus",
}


class ResultColumn(NamedTuple):
    column: int
    header: str
    formula: str
    """For a row that is in use."""
    values: Any
    is_label: bool = False


class ResultColumns:
    """From left to right: predictions, class, each link's result from the last back, margins, sums, tree values."""

    def __init__(self, ensemble: Ensemble, first: int) -> None:
        self._ensemble, self._next = ensemble, first
        outputs, classes = ensemble.outputs, ensemble.classes
        self.predicts_class = bool(classes and classes.is_prediction)
        self.predictions = self._take(1 if self.predicts_class or ensemble.lacking else outputs)
        self.label = self.predictions[0] if self.predicts_class else self._take(1)[0] if classes else None
        self._has_probabilities = bool(classes and classes.has_probabilities)
        self._complement = self._take(self._has_probabilities and outputs == 1)
        stages = [self._take(outputs) for _ in range(len(ensemble.links) or self._has_probabilities)]
        self.shown_count = (
            stages[0].stop if self._has_probabilities else self.predictions.stop + (self.label == self.predictions.stop)
        ) - first
        """How many of the first columns a reader would call results."""
        self._stages = stages[::-1]
        self._odds = self._take(outputs * (Link("softmax") in ensemble.links))
        has_margin = not ensemble.lacking
        margins, self._base = self._take(outputs * has_margin), self._take(outputs * has_margin)
        self._offset = self._take(bool(ensemble.offset) and has_margin)
        self.sums = self._take(outputs)
        self.margins = margins or self.sums
        self.outputs = stages[0] if stages else self.margins

        # Values are grouped by output, so that each sum is of one range.
        fed = sorted(
            (tree.output + value, number, value)
            for number, tree in enumerate(ensemble.trees)
            for value in range(ensemble.leaf_width)
        )
        self.all_values = self._take(len(fed))
        self.values = {(number, value): column for (_, number, value), column in zip(fed, self.all_values)}
        """By tree and place in its leaves' vector."""
        self.end = self._next

    def _take(self, count: int) -> range:
        self._next += count
        return range(self._next - count, self._next)

    def _titled(self, title: str, output: int) -> str:
        return title if self._ensemble.outputs == 1 else f"{title} ({self._ensemble.output_names[output]})"

    def value_header(self, tree: int, value: int) -> str:
        return self._titled(f"Tree {tree}", self._ensemble.trees[tree].output + value)

    def class_place(self, sheet_prefix: str = "") -> str:
        """The predicted class, counted from 1."""
        classes, margins = self._ensemble.classes, self.margins
        assert classes
        if len(margins) > 1:
            row = sheet_prefix + across(margins[0], margins[-1])
            return f"MATCH(MAX({row}),{row},0)"
        return f"IF({sheet_prefix}{here(margins[0])}>{'=' * classes.tie_picks_second}{plain(classes.cut)},2,1)"

    def columns(
        self, constants: Constants, scores: Scores, offsets: Floats, offset_cell: str
    ) -> Iterator[ResultColumn]:
        """All but the trees' values."""
        ensemble, count = self._ensemble, len(scores.margins)
        per_output = len(self.all_values) // ensemble.outputs
        for output, column in enumerate(self.sums):
            own = self.all_values[output * per_output :][:per_output]
            yield ResultColumn(
                column, self._titled("Leaf sum", output), f"SUM({across(own[0], own[-1])})", scores.leaf_sums[:, output]
            )
        if ensemble.lacking:
            yield ResultColumn(self.predictions[0], "Prediction", f'"{NO_PREDICTION}"', [NO_PREDICTION] * count, True)
            return

        for column in self._offset:
            yield ResultColumn(column, "Offset", offset_cell, offsets)
        divided = f"/{constants.divisor.ref()}" if constants.divisor else ""
        for output, (base, margin, total) in enumerate(zip(self._base, self.margins, self.sums)):
            start = Lookup([ensemble.base[output]], np.zeros(count, dtype=int))
            yield ResultColumn(base, self._titled("Base margin", output), constants.base.cell(output).ref(), start)
            terms = "+".join(map(here, (base, *self._offset, total))) + divided
            yield ResultColumn(margin, self._titled("Margin", output), terms, scores.margins[:, output])
        yield from self._linked(constants, scores.margins)

        if ensemble.classes and constants.classes and self.label and scores.classes is not None:
            labels = Lookup(ensemble.classes.labels, scores.classes)
            formula = f"INDEX({constants.classes.labels.ref()},{self.class_place()})"
            yield ResultColumn(self.label, "Prediction" if self.predicts_class else "Class", formula, labels, True)
            for column in self._complement:
                header = f"Probability of {plain(ensemble.classes.labels[0])}"
                yield ResultColumn(column, header, f"1-{here(self.outputs[0])}", 1 - scores.outputs[:, 0])
        for output, column in enumerate(() if self.predicts_class else self.predictions):
            header = "Prediction" if ensemble.outputs == 1 else f"Prediction {output}"
            yield ResultColumn(column, header, here(self.outputs[output]), scores.outputs[:, output])

    def _linked(self, constants: Constants, values: Floats) -> Iterator[ResultColumn]:
        ensemble, source = self._ensemble, self.margins
        for output, column in enumerate(self._odds):
            formula = f"EXP({here(source[output])}-MAX({across(source[0], source[-1])}))"
            odds = np.exp(values[:, output] - values.max(axis=1))
            yield ResultColumn(column, self._titled("Odds against the likeliest", output), formula, odds)
        links: tuple[Link | None, ...] = ensemble.links or (None,)
        for link, stage in zip(links, self._stages):
            values = link.apply(values) if link else values
            for output, column in enumerate(stage):
                if ensemble.classes and self._has_probabilities:
                    header = f"Probability of {plain(ensemble.classes.labels[output + (ensemble.outputs == 1)])}"
                else:
                    header = self._titled(_LINK_TITLES[link.kind] if link else "", output)
                formula = self._link_formula(link, constants, source, stage, output) if link else here(source[output])
                yield ResultColumn(column, header, formula, values[:, output])
            source = stage

    def _link_formula(self, link: Link, constants: Constants, source: range, stage: range, output: int) -> str:
        x = here(source[output])
        softplus = f"MAX({x},0)+LN(1+EXP(-ABS({x})))"
        match link.kind:
            case "sigmoid":
                slope = f"{constants.slopes[link].ref()}*" if link.slope != 1 else ""
                return f"1/(1+EXP(MIN(-{slope}{x},{LARGEST_EXPONENT})))"
            case "softmax":
                return f"{here(self._odds[output])}/SUM({across(self._odds[0], self._odds[-1])})"
            case "exp" | "expm1":
                return f"EXP({x})" + ("-1" if link.kind == "expm1" else "")
            case "softplus":
                return softplus
            case "step":
                return f"IF({x}>0,1,0)"
            case "square":
                return f"{x}*ABS({x})"
            case "sort":
                return f"SMALL({across(source[0], source[-1])},{output + 1})"
            case "expectiles":
                return f"{here(stage[output - 1])}+{softplus}+0.000001" if output else x
