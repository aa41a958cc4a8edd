"""The online filters, as scikit-learn estimators."""
