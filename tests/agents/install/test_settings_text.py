import json

from hypothesis import given
from hypothesis import strategies as st

from apex_refinery.agents.install import json_text

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('a"\\{}[],: é\n'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('k"}'), inner, max_size=3),
    max_leaves=8,
)
DOCUMENTS = st.dictionaries(st.text('k"}'), VALUES, min_size=1, max_size=4)
INDENTS = st.sampled_from([None, 0, 2, "\t"])


@given(DOCUMENTS, VALUES, INDENTS)
def test_an_insertion_is_read_back_and_can_be_taken_back_exactly(document, value, indent):
    text = json.dumps({"outer": document}, indent=indent)
    edited = json_text.insert(text, ("outer", "new"), value)
    assert json.loads(edited) == {"outer": document | {"new": value}}
    assert json_text.delete(edited, ("outer", "new")) == text


@given(DOCUMENTS, INDENTS)
def test_any_member_can_be_deleted(document, indent):
    for key in document:
        left = json.loads(json_text.delete(json.dumps(document, indent=indent), (key,)))
        assert left == {other: value for other, value in document.items() if other != key}
