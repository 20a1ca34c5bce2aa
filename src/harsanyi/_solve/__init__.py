"""Algorithms on games and concepts. They never see a model."""
