"""The only SQL: connections, migrations, and the statements by subject."""
