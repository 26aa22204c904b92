"""From a symptom to the package, the release and the pins that cure it."""
