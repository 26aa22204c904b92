"""Given the outcomes so far, what to probe next, or the answer.

Pure, over any ordered candidates, which it knows only by their positions 0, 1, 2...
"""
