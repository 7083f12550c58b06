"""Everything that waits, as Trio actors. They share nothing, and talk through bounded mailboxes."""
