"""The table of options. A row gives a flag, its keyword, its keys and its help."""
