"""What every page shares: the server, the login and its guards, templates and style."""
