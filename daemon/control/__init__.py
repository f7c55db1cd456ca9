"""How a party's own people and systems talk to its daemon: requests, replies, removal commands."""
