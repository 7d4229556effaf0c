"""A generated cohort that looks like stained tissue, for trying the product without data."""
