"""Pure judgement: from the evidence of trials to verdicts."""
