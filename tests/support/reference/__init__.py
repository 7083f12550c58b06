"""A slow, obvious model of the language. It imports nothing from Kestrel.

Prices are whole cents and times are whole seconds after 09:30. Every trigger is read at every instant, and a worst
case is found by trying settlement prices.
"""
