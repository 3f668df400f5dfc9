"""`apex hook`. Each module first decides cheaply whether there is work, and only then imports what does it.

That rules out `typing` and `pathlib` at the top of these modules: they cost half of a bare Python start.
"""
