"""Findings, the incidents that they add up to, and the rules that silence them."""
