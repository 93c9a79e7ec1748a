# The folder in which `make deb` left the packages. Each gateway gets the newest for its release and architecture.
rimewatch_packages: "{{ role_path }}/../../../../dist"

# The configuration file, as keys: what all sites share, and what one site adds or replaces. A list is replaced whole.
# While both are empty the file is left alone. Unless they name interfaces, those in the present file are kept.
rimewatch_config: {}
rimewatch_site_config: {}

# Files to put beside the configuration, such as a CA certificate.
rimewatch_files: []

# Each has `name` and `password`, and may have `viewer: true`. One that exists is left as it is.
rimewatch_console_users: []

# model.yml: the bundle's folder on this machine, and whether to go on from shadow to live.
rimewatch_model: ""
rimewatch_promote: true

# How long each batch is watched after each step, and what makes a gateway unhealthy.
rimewatch_watch_s: 120
rimewatch_extra_incidents: 0  # the most that the shadow may open and the live model not
rimewatch_ignored_troubles: []  # regular expressions
