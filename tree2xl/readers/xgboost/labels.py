"""The category labels in an XGBoost model, from 3.1 on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from tree2xl.errors import InputError, counted, quoted
from tree2xl.readers.inputs import labels_from_frame
from tree2xl.readers.structure import require
from tree2xl.readers.xgboost.objectives import Version
from tree2xl.readers.xgboost.trees import integers

_UNSIGNED_BITS = {10: 8, 12: 16, 14: 32, 16: 64}
"""By XGBoost's number for the type. It writes such labels as signed."""


@dataclass(frozen=True)
class CutLabels:
    """Before 3.4, XGBoost counts labels' lengths in characters, and then cuts their bytes at that total."""

    lengths: list[int]
    start: bytes

    def fit(self, labels: Sequence[Any]) -> bool:
        texts = list(map(str, labels))
        return list(map(len, texts)) == self.lengths and "".join(texts).encode(errors="replace").startswith(self.start)


StoredLabels = list[Any] | CutLabels


def read_labels(entry: dict[str, Any], version: Version) -> StoredLabels:
    values = integers(entry["utf8_bytes"] if "utf8_bytes" in entry else entry["values"])
    if "offsets" not in entry:
        bits = _UNSIGNED_BITS.get(int(entry.get("type", 0)))
        return [value % (1 << bits) for value in values] if bits else values
    octets, offsets = bytes(value & 0xFF for value in values), integers(entry["offsets"])
    require(offsets == sorted(offsets) and offsets[0] == 0 and offsets[-1] == len(octets), "the labels are damaged")
    if version < (3, 4) and not octets.isascii():
        return CutLabels([end - start for start, end in pairwise(offsets)], octets)
    return [octets[start:end].decode() for start, end in pairwise(offsets)]


def settle_labels(
    name: str, stored: StoredLabels | None, told: list[Any] | None, in_frame: list[Any] | None
) -> tuple[list[Any] | None, str]:
    """One feature's labels, and what was assumed of them. What the model holds always comes first."""
    if isinstance(stored, list):
        if told is not None and list(map(str, told)) != list(map(str, stored)):
            raise InputError(
                f"--categories disagrees with the labels that the model holds for {quoted(name)}. Leave it out."
            )
        return stored, ""
    labels = in_frame if told is None else told
    if stored and not (labels and stored.fit(labels)):
        whose = "X's categories are" if told is None else "--categories gives"
        raise InputError(
            f"XGBoost 3.1 to 3.3 cut short labels that are not ASCII, as those of {quoted(name)} are. It had "
            f"{counted(len(stored.lengths), 'label')}, which begin {quoted(stored.start.decode(errors='ignore'))}"
            + (f", and {whose} not those" if labels else "")
            + ". Give the training labels, in the order of their codes, with --categories."
        )
    return labels, labels_from_frame(name) if told is None and labels is not None else ""
