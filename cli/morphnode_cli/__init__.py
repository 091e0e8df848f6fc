"""The `morphnode` command. Each module holds one command, and imports what it needs only when run."""
