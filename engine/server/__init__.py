"""The web server round the dashboard: its port, its guards, its pictures and the API."""
