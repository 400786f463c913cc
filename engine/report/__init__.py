"""Presents results: Markdown, JUnit and the dashboard."""
