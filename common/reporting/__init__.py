"""From findings to HTML, LaTeX, Markdown, CSV and figures."""
