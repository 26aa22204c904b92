"""A listener that keeps what `--verbose` would show."""

import firstbad


class Verbose(firstbad.Listener):
    verbose = True

    def __init__(self):
        self.lines, self.printed = [], []
        self.on_line = lambda text: None

    def launched(self, candidate, role, line):
        self.lines.append(line)

    def output(self, candidate, role, text):
        self.printed.append(text)
        self.on_line(text)
