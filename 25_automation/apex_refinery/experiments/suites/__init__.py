"""`apex test`: run skills' suites, and say whether anything broke."""
