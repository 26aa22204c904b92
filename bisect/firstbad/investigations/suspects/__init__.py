"""Which changed functions are most likely at fault."""
