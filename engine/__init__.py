"""SlideScout: reverse image search for pathology archives."""
