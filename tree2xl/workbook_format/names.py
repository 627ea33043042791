"""The names of the sheets that `verify`, or a user's program, looks for."""

SUMMARY, WHAT_IF, DATA, SCORE, CHECK, FIT = "Summary", "What-if", "Data", "Score", "Check", "Fit"
MODEL, INPUTS, WORKINGS, SETTINGS = "Model", "Inputs", "Workings", "Settings"
WHAT_IF_WORKINGS, SHAP_WORKINGS = "What-if workings", "SHAP workings"
LIVE = (SUMMARY, WHAT_IF, DATA, SCORE, CHECK, FIT, MODEL, INPUTS, WORKINGS, WHAT_IF_WORKINGS, SHAP_WORKINGS)
"""With the trees' sheets, those that calculate in a workbook of any format."""


def tree_sheet(number: int) -> str:
    return f"Tree {number}"
