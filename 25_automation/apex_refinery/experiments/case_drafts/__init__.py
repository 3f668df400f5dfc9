"""`apex cases draft`: a model writes cases, a pilot tries them, and a person accepts them."""
