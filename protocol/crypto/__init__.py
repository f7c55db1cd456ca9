"""Primitives and keys: authenticated encryption, hashing, the curve, identities."""
