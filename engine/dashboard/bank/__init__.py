"""The Memory bank page: what slide search knows, and training it."""
