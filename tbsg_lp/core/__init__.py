"""Immutable, validated data: games, objectives and results."""
