"""Admission: pure functions of the Mandates, the Pod's positions and orders, and quotes."""
