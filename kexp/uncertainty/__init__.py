"""Prediction intervals, standard deviations and class probabilities."""
