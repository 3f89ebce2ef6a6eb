"""Write the generated files. The exit status is 1 if a description is missing."""

import sys

from scripts.reference import render_files
from scripts.reference.docstrings import find_undocumented_names

files = render_files()
for path, text in files.items():
    path.write_text(text, encoding="utf-8")
if names := find_undocumented_names("".join(files.values())):
    sys.exit(f"no description: {', '.join(names)}")
