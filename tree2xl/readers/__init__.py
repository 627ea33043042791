"""From each library's models to the IR. All that differs between libraries is settled here."""
