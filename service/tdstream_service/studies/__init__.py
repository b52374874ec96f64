"""Experiments on the product's own learners."""
