"""Judging a solution by its rendered midpoint, to choose among candidates and to map its damage."""
