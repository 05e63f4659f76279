"""The parts of docs/build_site.py: `pages` to read, the `checker`, and the `course` to work in."""
