"""A case's scripted answers to the human tasks of a process: by key, then by visit, then by voter."""

from apex_refinery.common.node import Node


def read_fixtures(node: Node) -> dict[str, list[list[dict[str, str]]]]:
    return {key: [_votes(visit) for visit in visits.one_or_more()] for key, visits in node.pairs()}


def _votes(visit: Node) -> list[dict[str, str]]:
    is_vote = isinstance(visit.value, dict) and "votes" in visit.value
    return list(map(_vote, visit.only("votes").get("votes").items() if is_vote else [visit]))


def _vote(node: Node) -> dict[str, str]:
    if not isinstance(node.value, dict):
        return {"answer": node.scalar(), "comment": ""}
    node.only("answer", "comment")
    return {"answer": node.get("answer").scalar(), "comment": node.get("comment").text("")}
