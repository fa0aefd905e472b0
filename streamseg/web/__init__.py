"""The `--http` server (monitoring endpoints, API and live page) and the HTML report."""
