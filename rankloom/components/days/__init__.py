"""The ledger of days: which are accepted, which are in quarantine, and the checks that decide."""
