"""The client without async and await. Only runtime is written by hand: edit the others in _async."""
