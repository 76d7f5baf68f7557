"""Noise-free solves."""

from . import problems


def time_wave() -> None:
    problems.solve_wave()


def time_poisson() -> None:
    problems.solve_poisson()
