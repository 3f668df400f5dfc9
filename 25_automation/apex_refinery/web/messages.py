"""Apex's own messages on a page. They are worded for the command line, whose flags the page lacks."""

import re

from markupsafe import Markup

from apex_refinery.web.text import marked_pieces

# Every mention of a flag that can reach a page. A whole command in backticks stays, since it can be run.
REWORDINGS = {
    "approve it all the same with --override REASON": "say below why you override it",
    ": --reason TEXT": "",
    "Pass --key PATH, or set": "Set",
    "Name your SSH key with --key PATH": "Check the key that git's `user.signingKey` names",
    ", or pass --no-commit and commit by hand": "",
    " or `--abort`, or pass --no-commit": ", or abort it",
    ", or pass --no-commit": "",
    "Pass --judge, or add": "Add",
    "Pass --runner KIND:MODEL, such as `--runner": "Name a runner, as in `apex test --runner",
    "and pass --runner FILE": "and run `apex test --runner FILE`",
    "Run it without --scheduler": "Run it on this machine",
    "--scheduler needs Dask": "A run on a cluster needs Dask",
    "Or pass --accept-no-sandbox": "Or run `apex experiment run ID --accept-no-sandbox`",
    "which --allow-live does not give": "which an experiment does not have",
    "Try another with --model, or a variant's": "Try another as a variant's",
    "try another --model": "try another model",
}


def message(text: str | None) -> Markup:
    """As HTML, with what stands in backticks set as a command."""
    text = text or ""
    for flagged, plain in REWORDINGS.items():
        text = text.replace(flagged, plain)
    html = str(Markup("\n").join(marked_pieces([(line, False)]) for line in text.split("\n")))
    return Markup(re.sub(r"`([^`]+)`", r'<code class="command">\1</code>', html))
