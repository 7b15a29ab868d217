"""The checks that give each day of logs its status in the ledger."""
