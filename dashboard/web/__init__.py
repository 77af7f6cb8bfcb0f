"""What belongs to the site as a whole: URLs, the API, the overview and saved views."""
