"""Industrial protocols: what a client asks of a controller or a broker."""
