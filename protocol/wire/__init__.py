"""What travels between parties: frames, control messages, terms and the reliable channel."""
