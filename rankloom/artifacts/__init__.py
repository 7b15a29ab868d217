"""What is stored and passed between steps: records, the ledger, versions and run identity."""
