"""From files to stored vectors."""
