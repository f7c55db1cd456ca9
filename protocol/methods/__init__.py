"""The two ways of turning split rows into tags that only the leader can compare."""
