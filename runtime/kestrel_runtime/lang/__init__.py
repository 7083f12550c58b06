"""The Kestrel language. The typed tree is the language, and text is its projection."""
