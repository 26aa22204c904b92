"""Compare runs that raise nothing, by their output, series and costs."""
