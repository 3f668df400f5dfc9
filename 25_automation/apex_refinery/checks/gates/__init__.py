"""The gates of `apex check`. Each module has one generator of findings, `findings`."""
