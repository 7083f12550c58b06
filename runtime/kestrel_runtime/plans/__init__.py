"""Running Plans. Each `tend` looks at the state, does what is due now, and leaves the agenda to bring it back."""
