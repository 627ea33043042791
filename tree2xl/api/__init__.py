"""The public functions."""

from tree2xl.api.converting import convert
from tree2xl.api.explaining import explainer
from tree2xl.api.verifying import verify
from tree2xl.checking.report import Report
from tree2xl.explain.explainer import Explainer

__all__ = ["Explainer", "Report", "convert", "explainer", "verify"]
