"""Hyperparameter tuners: any optimiser of `search`, over a space mapped to the unit cube."""
