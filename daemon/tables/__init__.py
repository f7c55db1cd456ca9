"""A party's rows: files and database tables, read as text and written back as they were."""
