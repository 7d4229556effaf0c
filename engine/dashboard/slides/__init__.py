"""The Archive page: listing, adding, correcting and removing slides."""
