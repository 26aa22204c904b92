"""Imported by the probed interpreter at start-up, because this folder is on its PYTHONPATH."""

import _firstbad

_firstbad.start()
