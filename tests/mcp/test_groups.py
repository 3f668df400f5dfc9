"""`apex mcp --tools`."""


def served(repo, *flags):
    return {it["name"] for it in repo.apex("mcp", "--json", *flags).json["tools"]}


def test_only_the_chosen_groups_are_served(repo):
    assert served(repo, "--tools", "proposals") == {"file_proposal", "promote_proposal"}
    both = served(repo, "--tools", "proposals, widgets")
    assert both == served(repo, "--tools", "widgets", "--tools", "proposals") < served(repo)
    assert "overview" in repo.refused("mcp", "--tools", "widget")


def test_auto_follows_the_repository(repo):
    optional = {"list_widgets", "list_process_runs", "refine_subject"}
    at_first = served(repo, "--tools", "auto")
    assert {"file_proposal", "add_case"} <= at_first and not at_first & optional
    repo.write("flows/order.bpmn", "<definitions/>")
    assert served(repo, "--tools", "auto") & optional == {"list_process_runs"}
    repo.write("apex.yaml", "policy: [")
    assert served(repo, "--tools", "auto") == served(repo)
