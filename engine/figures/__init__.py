"""Pictures and captions that pages and exported files share."""
