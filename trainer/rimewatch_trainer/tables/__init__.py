"""Flow tables: reading them as they are downloaded, sampling, splitting, and scoring a bundle on them."""
