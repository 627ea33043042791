"""The Model sheet's rows: the numbers and lists that formulas refer to, other than those of the trees."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields
from typing import Any

from tree2xl.errors import InputError
from tree2xl.ir import Ensemble, Label
from tree2xl.steps import Clip, Fill, Recode, RefuseFractionsBelow, Replace, Standardise, Step, Stretch
from tree2xl.workbook.addresses import Area

MODEL = "Model"
BLANK = "blank"
"""Marks a missing value among the prepared inputs."""
_BRACKETS = ("[]", "<>", "‹›", "⟦⟧", "⦃⦄")
_KEY_CHARACTERS = 16_000


@dataclass(frozen=True)
class LabelList:
    """Labels in order, and keys that spell each with its code: [red]0[green]1.

    FIND on a key matches exactly. MATCH and VLOOKUP would ignore case and take * and ? for wildcards.
    """

    labels: Area
    keys: tuple[Area, ...]
    brackets: str
    digits: int

    def code_of(self, cell: str, otherwise: str) -> str:
        opening, closing = self.brackets[0], self.brackets[1]
        for key in self.keys[::-1]:
            start = f'FIND("{opening}"&{cell}&"{closing}",{key.ref()})+LEN({cell})+2'
            otherwise = f"IFERROR(MID({key.ref()},{start},{self.digits})+0,{otherwise})"
        return otherwise


class Constants:
    def __init__(self, ensemble: Ensemble, groups: Sequence[str]) -> None:
        self.rows: list[tuple[str, Any, Any]] = []
        """What each row is, its value, and a code that goes with the value."""
        self.sections: list[int] = []
        self.missing_word = "(missing)"
        while any(self.missing_word in source.labels for source in ensemble.inputs):
            self.missing_word = f"({self.missing_word})"

        self._section("From leaf sum to prediction")
        names = ensemble.output_names
        self.base = self._add(
            [
                (f"Base margin, {name}" if len(names) > 1 else "Base margin", base)
                for name, base in zip(names, ensemble.base)
            ]
        )
        self.divisor = self._add([("Trees averaged", ensemble.divisor)]) if ensemble.divisor > 1 else None
        self.slopes = {link: self._add([("Sigmoid slope", link.slope)]) for link in ensemble.links if link.slope != 1}
        self.outputs = self._labels("Outputs", names) if len(names) > 1 else None
        self.classes = self._labels("Classes", ensemble.classes.labels) if ensemble.classes else None
        self.groups = self._labels("Groups of records", groups) if groups else None
        self.inputs = {
            index: self._labels(f"Categories of {source.name}", source.labels or source.choices, self.missing_word)
            for index, source in enumerate(ensemble.inputs)
            if source.categories
        }
        self.steps: dict[tuple[int, Step], Area] = {}

    def _section(self, title: str) -> None:
        self.sections.append(len(self.rows))
        self.rows.append((title, None, None))

    def _add(self, rows: Sequence[tuple[Any, ...]]) -> Area:
        self.rows += [(name, value, code[0] if code else None) for name, value, *code in rows]
        return Area(MODEL, len(self.rows) - len(rows) + 2, 2, len(rows))

    def _labels(self, title: str, labels: Sequence[Label], extra: str = "") -> LabelList:
        self._section(title)
        area = self._add([("Label and code", label, code) for code, label in enumerate(labels)])
        if extra:
            self._add([("For What-if", extra)])
        texts = [label for label in labels if isinstance(label, str)]
        used = set("".join(texts))
        brackets = next((pair for pair in _BRACKETS if not used & set(pair)), None)
        if brackets is None:
            raise InputError(f"{title}: the labels use every kind of bracket, which leaves none to set them apart.")
        digits, keys = len(str(len(labels) - 1)), [""]
        for code, label in enumerate(texts):
            if len(keys[-1]) + len(label) > _KEY_CHARACTERS:
                keys.append("")
            keys[-1] += f"{brackets[0]}{label}{brackets[1]}{code:0{digits}}"
        return LabelList(area, tuple(self._add([("Look-up key", key)]) for key in keys if key), brackets, digits)

    def add_step(self, index: int, name: str, step: Step) -> None:
        """A step's numbers, in the order of its fields."""
        rows: list[tuple[Any, ...]] = []
        if isinstance(step, Recode):
            rows = [
                ("Value and its code", key, BLANK if math.isnan(code) else code)
                for key, code in zip(step.keys, step.codes)
            ]
        elif isinstance(step, RefuseFractionsBelow):
            rows = [("Rounded-up threshold", threshold) for threshold in step.thresholds]
        elif isinstance(step, Fill | Replace | Standardise | Stretch | Clip):
            named = zip(fields(step), astuple(step))
            rows = [(_FIELD_NAMES[field.name], value) for field, value in named if math.isfinite(value)]
        if rows and (index, step) not in self.steps:
            self._section(name)
            self.steps[index, step] = self._add(rows)


_FIELD_NAMES = {
    "by": "Replaced by",
    "low": "From",
    "high": "To",
    "centre": "Subtract",
    "scale": "Then divide by",
    "factor": "Multiply by",
    "shift": "Then add",
}
