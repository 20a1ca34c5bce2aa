"""Draws of weights, shared computation and gradients, for any torch network."""
