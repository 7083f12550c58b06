"""The Feed: batches of tape, recorded or live."""
