"""Merges the results of several runs into a table of models by data sets, and ranks the models."""
