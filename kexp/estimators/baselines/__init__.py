"""Tuning and wrappers for the scikit-learn models that studies compare against."""
