from engine.conftest import lab  # noqa: F401
