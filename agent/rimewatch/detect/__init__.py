"""Detectors, and the incidents that their findings add up to."""
