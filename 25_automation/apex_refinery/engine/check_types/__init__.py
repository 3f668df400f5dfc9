"""The types of check that a case can make. To add one, write a `CheckType` and give it a row in `table`."""
