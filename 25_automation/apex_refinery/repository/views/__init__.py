"""Files generated from records: the registries, the ledger, traceability and memory."""
