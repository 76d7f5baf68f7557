"""`sphinx-build -W docs site` builds the manual, with physkern and Matplotlib installed."""

project = "physkern"
html_title = "physkern"
html_theme = "furo"
html_show_copyright = False
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "literal"
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_member_order = "bysource"
