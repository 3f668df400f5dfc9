"""Every way in which Apex writes. Each module adds its jobs to the table."""

from durability.jobs import commands, forms, runs, tools, widgets  # noqa: F401
from durability.jobs.table import JOBS, USUAL_POINTS, prepared  # noqa: F401
