"""`state.db`: what the sensor knows of its site, and what has happened there."""
