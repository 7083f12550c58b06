"""Pods that someone is looking into: finding them, hosting them, and acting on them."""
