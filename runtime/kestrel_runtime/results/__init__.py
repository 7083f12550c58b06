"""What trading has come to: the ledger of trades, what is held and its value, and the words for each event."""
