"""Every limit on size, nesting and counts. docs/limits.md states them for users."""

MEGABYTE = 1024 * 1024

TEXT_FILE_BYTES = 8 * MEGABYTE
# The first change record and the ledger grow with the repository.
RECORD_BYTES = 64 * MEGABYTE
INPUT_BYTES = 1 * MEGABYTE
EDIT_BYTES = 8 * MEGABYTE
YAML_DEPTH = 100
YAML_ALIASED_NODES = 100_000
SYMLINK_HOPS = 16
LOCK_WAIT_SECONDS = 300
