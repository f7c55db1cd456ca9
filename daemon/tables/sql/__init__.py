"""Tables in SQLite, PostgreSQL and MySQL or MariaDB: read, deleted from, and restored."""
