"""Feature selectors. They learn how good a subset is only from `Trials`."""
