"""How an option is declared. A row gives a flag, its keyword, its keys and its help."""
