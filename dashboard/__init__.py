"""The site: settings, the `watchbill` command, and the pages that read across sessions and approvals."""
