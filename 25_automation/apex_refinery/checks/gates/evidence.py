"""Files still match their evidence packets, and open proposals still fit their skills."""

from collections.abc import Iterator

from apex_refinery.base.findings import Finding
from apex_refinery.checks import rules
from apex_refinery.checks.inspection import Inspection
from apex_refinery.store.facts import Proposal
from apex_refinery.store.items import stem_of


def findings(inspection: Inspection) -> Iterator[Finding]:
    records = inspection.records
    hashes = {item.path: item.sha256 for items in records.items.values() for item in items}
    folders = tuple(f"{kind.folder}/" for kind in inspection.repository.catalog.values())
    for id, packet in records.packets.items():
        for path, expected in packet["files"].items():
            # A packet can name any path; only the catalog's own folders are ever read for it.
            actual = hashes.get(path) or (
                inspection.files.fingerprint(path) if path.startswith(folders) else None
            )
            if actual is None and (
                path.endswith(packet["change"] + ".yaml") or not inspection.was_reverted(stem_of(path))
            ):
                yield rules.EVIDENCE_MISMATCH.at(path, f"it is missing, and {id} holds its hash")
            elif actual is not None and actual != expected:
                yield rules.EVIDENCE_MISMATCH.at(path, f"it no longer has the hash that {id} holds")
    for proposal in records.open_proposals:
        if reason := why_stale(inspection, proposal):
            yield rules.EVIDENCE_STALE.at(inspection.repository.path_of("proposal", proposal["id"]), reason)


def why_stale(inspection: Inspection, proposal: Proposal) -> str | None:
    about, inventory = proposal["subject"], inspection.inventory
    if about["path"] is None:
        return None
    subject = inventory.subjects.get(about["path"])
    if subject is None and about["kind"] == "file" and inventory.lists(about["path"]):
        subject = inventory.single_file(about["path"])
    if subject is None or not subject.hashes:
        return f"{about['name']} is no longer at {about['path']}"
    if subject.digest in (about["digest"], proposal["edited_digest"]):
        return None
    return f"{about['name']} has changed since this proposal was filed"
