"""What a run leaves at its party: files, deleted rows, removal commands and the record."""
