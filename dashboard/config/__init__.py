"""How the site runs: the data folder, database backends, the server and its limits."""
