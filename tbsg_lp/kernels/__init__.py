"""Compiled loops, and the only code that imports numba: arrays in, arrays out."""
