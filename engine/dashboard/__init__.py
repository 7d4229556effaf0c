"""The dashboard: its server, its slide viewer and the parts that pages are made of."""
