"""Brokers' CSVs. Nothing here knows a broker by name: columns, words and arithmetic say what a row is."""
