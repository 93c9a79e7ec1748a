"""The web console: its routes and its login. What the pages say is in `views/console`."""
