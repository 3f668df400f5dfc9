"""The untracked inbox, where captures wait until a person files them as mistakes or dismisses them."""
