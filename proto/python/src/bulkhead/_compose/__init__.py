"""Runs the services of a Compose file as sandboxes.

`source` reads a configuration, `translate` turns it into services without any I/O, and `project` starts them.
"""
