"""Optimisers. They minimise a loss over the unit cube or over bit masks, and know nothing of models."""
