"""The commands, the skills and the rules agree with the command line, and the plugin with them."""

import json
import re

import click
import pytest

from apex_refinery.agents.claude_code.install import refreshed_manifest
from apex_refinery.agents.install import ask_rules
from apex_refinery.agents.install.content import content_of
from apex_refinery.cli.main import apex
from support import PROJECT, apex_in

CONTENT = content_of(None)


def leaves(group=apex, words=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from leaves(command, (*words, name))
        else:
            flags = {flag for it in command.params for flag in (*it.opts, *it.secondary_opts)}
            yield " ".join((*words, name)), flags


def test_the_plugins_manifest_is_current():
    manifest = PROJECT / ".claude-plugin/plugin.json"
    assert manifest.read_text("utf-8") == refreshed_manifest(manifest), "run `make docs`"


def test_every_guard_is_real_and_codex_asks_wherever_a_guarded_flag_is_taken():
    commands = dict(leaves())
    taking = {
        flag: {name for name, flags in commands.items() if any(it.startswith(flag) for it in flags)}
        for flag in ask_rules.FLAGS
    }
    assert all(taking.values()) and set(ask_rules.COMMANDS) <= commands.keys()
    assert set().union(*taking.values()) <= {*ask_rules.COMMANDS, *ask_rules.COMMANDS_WITH_FLAGS}


@pytest.mark.parametrize("name", [*CONTENT.commands, *CONTENT.skills])
def test_pages_name_only_real_commands_and_flags(name):
    commands, lines = (
        dict(leaves()),
        re.findall(r"`apex ([^`]+)`", (CONTENT.commands | CONTENT.skills)[name].text),
    )
    assert lines
    for line in lines:
        (flags,) = (flags for command, flags in commands.items() if f"{line} ".startswith(f"{command} "))
        assert set(re.findall(r"--[a-z-]+", line)) <= flags, line


@pytest.mark.parametrize("name", CONTENT.commands)
def test_commands_take_arguments_and_ask_for_missing_ones(name):
    assert "$ARGUMENTS" in CONTENT.commands[name].text and re.search(r"\bask\b", CONTENT.commands[name].text)


@pytest.mark.parametrize("name", CONTENT.skills)
def test_skills_lint_clean_and_have_trigger_cases_both_ways(name):
    folder = CONTENT.skills[name].source.parent
    assert apex_in(PROJECT, "lint", folder, "--json").json["findings"] == []
    routing = json.loads((folder / "tests/routing.json").read_bytes())
    assert routing["should_trigger"] and routing["should_not_trigger"]
