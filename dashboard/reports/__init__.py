"""Reports for an auditor: a period, a filter or one session, as HTML, PDF, CSV or a bundle."""
