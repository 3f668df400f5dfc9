"""Finding failures in what agents and tools leave behind. It knows no repository."""
