"""scikit-learn estimators, and the preprocessing transformer that is saved with them."""
