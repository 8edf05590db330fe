"""The journal: what the gateway set out to do, written down before it is sent."""
