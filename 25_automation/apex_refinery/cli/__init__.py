"""The command line: parse, call one operation, render its result.

`main` is the entry point, and lists the commands. The other modules here define them. `inputs` holds
what they read, `render` what they print, and `hook` the fast entry for an agent's hooks.
"""
