"""Chat widgets: their back ends, the tracked file that governs each, and the runner that plays them."""
