"""Sphinx settings."""

project = "skcloud"
copyright = "2027, the skcloud developers"
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
exclude_patterns = ["_build"]
html_theme = "furo"
html_title = "skcloud"
smartquotes = False  # "auto" is code
toc_object_entries_show_parents = "hide"
html_static_path = ["_static"]
html_css_files = ["wide.css"]
myst_heading_anchors = 3
templates_path = ["_templates"]
autodoc_typehints = "none"
numpydoc_show_class_members = False


def _hide_routing(app, what, name, obj, skip, options):
    """scikit-learn's own manual covers these, and their text links into it."""
    return skip or name.endswith(("_request", "_routing")) or None


def setup(app):
    app.connect("autodoc-skip-member", _hide_routing)
