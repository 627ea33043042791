"""Expressions: what a cell calculates, and what a model computes before and after its trees."""
