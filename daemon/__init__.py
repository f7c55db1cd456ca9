"""Everything that touches the world: commands, settings, tables, the broker and the journal."""
