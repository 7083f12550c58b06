"""Make a Watcher: export a teacher's turns, distil, reinforce, and map the result."""
