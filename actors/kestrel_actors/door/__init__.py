"""The Door: how a cockpit or an agent reaches a running Pod."""
