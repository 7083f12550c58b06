"""Fakes of the brokers and feeds, and the fault simulation."""
