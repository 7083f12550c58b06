"""What a person who oversees the Pod sees and types. The cockpit is one rendering of it."""
