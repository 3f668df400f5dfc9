"""The governed repository on disk: catalog, records, views, transactions and git."""
