"""The loop that takes tape and turns and gives records, and the replay that audits it."""
