"""One reader for each ratings format. `detection.read_votes` selects the reader for a file.

To add a tabular format, subclass `generic.TableReader` and add it to `detection.TABLE_READERS`.
"""
