"""Who is woken, when, and with what. A wake spends attention and money, and never risk."""
