"""The one pipeline from rows to a fitted model: preparation, selection, tuning and the classifiers."""
