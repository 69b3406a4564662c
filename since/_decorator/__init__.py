"""`@since_time`: finding a call's conversation, and passing it through a turn."""
