"""The functions that take a model's margins to its predictions."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tree2xl.arrays import Floats

LinkKind = Literal["sigmoid", "softmax", "exp", "expm1", "softplus", "step", "square", "sort", "expectiles"]
EXPECTILE_GAP = 1e-6
LARGEST_EXPONENT = 700


@dataclass(frozen=True)
class Link:
    kind: LinkKind
    slope: float = 1.0
    """Multiplies the margin inside a sigmoid."""

    def apply(self, margins: Floats) -> Floats:
        """Outputs lie along the last axis."""
        match self.kind:
            case "sigmoid":
                return 1 / (1 + np.exp(np.minimum(-self.slope * margins, LARGEST_EXPONENT)))
            case "softmax":
                odds = np.exp(margins - margins.max(axis=-1, keepdims=True))
                return odds / odds.sum(axis=-1, keepdims=True)
            case "exp":
                return np.exp(np.minimum(margins, LARGEST_EXPONENT))
            case "expm1":
                return np.expm1(np.minimum(margins, LARGEST_EXPONENT))
            case "softplus":
                return np.logaddexp(0, margins)
            case "step":
                return (margins > 0).astype(float)
            case "square":
                return margins * np.abs(margins)
            case "sort":
                return np.sort(margins, axis=-1)
            case "expectiles":
                gaps = np.logaddexp(0, margins[..., 1:]) + EXPECTILE_GAP
                return np.concatenate([margins[..., :1], gaps], axis=-1).cumsum(axis=-1)


def apply_links(links: tuple[Link, ...], margins: Floats) -> Floats:
    for link in links:
        margins = link.apply(margins)
    return margins
