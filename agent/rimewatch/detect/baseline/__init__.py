"""A site's normal traffic: learning it, storing it, and reporting what departs from it."""
