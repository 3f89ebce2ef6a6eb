"""Self-contained HTML pages, and the analysis notebook."""
