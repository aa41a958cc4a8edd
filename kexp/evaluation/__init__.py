"""Test metrics, sweep summaries and statistical tests."""
