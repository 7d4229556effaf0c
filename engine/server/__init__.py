"""The web server round the dashboard: its port, its guards and its pictures."""
