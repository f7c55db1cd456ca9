"""A party's record of its runs, and its outbox of removal commands: one SQLite file."""
