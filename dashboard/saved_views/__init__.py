"""Named sets of filters, for the pages that keep theirs in the address."""
