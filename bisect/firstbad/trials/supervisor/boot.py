"""Starts one of firstbad's helper processes. It is run by its path, as `python -I -S boot.py`.

All else comes on standard input, so the command line survives ssh's shell, and firstbad is found
where the caller says, whatever the PYTHON* variables do.
"""

import importlib
import pickle
import sys

if __name__ == "__main__":
    try:
        sys.path[:0], module = pickle.load(sys.stdin.buffer)
    except EOFError:
        sys.exit("its standard input was not passed on")
    importlib.import_module(module).main()
