"""`@since_time` and `wrap`: finding a call's conversation, and passing it through a turn."""
