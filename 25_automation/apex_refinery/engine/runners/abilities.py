"""What each kind of runner can do whatever its settings. See `Traits.abilities`."""

CHAT_ABILITIES = frozenset({"add_dirs", "append_system_prompt"})
COMMAND_ABILITIES = frozenset({"files", "scaffold_script", "add_dirs", "env"})
AGENT_ABILITIES = CHAT_ABILITIES.union(
    COMMAND_ABILITIES, ("agent", "tools", "metered", "max_turns", "timeout_seconds", "mocks")
)
