"""Run trials and keep their evidence. Nothing here judges it."""
