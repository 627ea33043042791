"""The formulas that take a row of raw values to its results, and the layouts that give them their sheets."""
