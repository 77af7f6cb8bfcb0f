"""The page that lists the API's routes."""

from pathlib import Path

import ninja


class Swagger(ninja.Swagger):
    """With the scripts that Ninja ships. It would load them from another host, as it is not an installed app."""

    template_cdn = str(Path(ninja.__file__).with_name("templates") / ninja.Swagger.template)
