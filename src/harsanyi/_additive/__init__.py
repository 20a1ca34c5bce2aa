"""Fits of concept tables to a model's scores on real rows. Nothing here sees a model."""
