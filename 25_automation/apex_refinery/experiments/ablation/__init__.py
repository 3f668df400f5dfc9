"""`apex ablate`: take parts of a skill out, and see which of them its cases notice."""
