"""The choices that shaped a workbook. With the model, they fix every formula, so the audit can build them again."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

FORMAT_VERSION = 1
"""Goes up whenever a formula, an audited cell or an address changes. Older formats must still verify."""


@dataclass(frozen=True)
class Plan:
    layout: Literal["sheets", "compact"]
    records: int
    rows: int
    """Records and spare rows together."""
    inputs: list[list[str]]
    """For each column of Data, the model's own name for it and the name shown."""
    targets: list[str] = field(default_factory=list)
    uses_target: bool = False
    kept: list[str] = field(default_factory=list)
    group: str = ""
    groups: list[str] = field(default_factory=list)
    checked: Literal["", "outputs", "margins", "classes"] = ""
    """What the Check sheet holds of the library's answers."""
    explain: bool = True
    contributions: Literal["", "shap", "path"] = ""
    has_cover: bool = False
    has_gain: bool = False
    counted_trees: int = 0
    """How many of the first trees count their leaves' records live."""
    predicts_class: bool = False
    classes: list[Any] = field(default_factory=list)
    from_dump: bool = False
    options: dict[str, Any] = field(default_factory=dict)

    def entries(self) -> dict[str, str]:
        values = {"format version": FORMAT_VERSION, **asdict(self)}
        return {name.replace("_", " "): json.dumps(value, ensure_ascii=False) for name, value in values.items()}

    @classmethod
    def from_entries(cls, entries: dict[str, str]) -> "Plan":
        """Raises ValueError or TypeError if they are damaged."""
        values = {name.replace(" ", "_"): json.loads(text) for name, text in entries.items()}
        plan = cls(**{name: values.get(name) for name in cls.__dataclass_fields__})  # type: ignore[arg-type]
        example = cls("sheets", 0, 0, [])
        if any(type(value) is not type(getattr(example, name)) for name, value in vars(plan).items()):
            raise ValueError("an entry is missing or of the wrong kind")
        names = (
            [name for first, second in plan.inputs for name in (first, second)] + plan.targets + plan.kept + plan.groups
        )
        if not 0 <= plan.records <= plan.rows < 1 << 20 or not all(isinstance(name, str) for name in names):
            raise ValueError("an entry is out of range")
        if not all(isinstance(label, str | int | float) for label in plan.classes):
            raise ValueError("a class is of the wrong kind")
        return plan
