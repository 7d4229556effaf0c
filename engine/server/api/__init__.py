"""The HTTP API. Text in a request names slides and regions, and never a file on the server."""
