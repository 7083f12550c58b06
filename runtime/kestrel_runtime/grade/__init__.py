"""The Grade's days: a subject and its counterfactuals, each played on the same tape and scored alike."""
