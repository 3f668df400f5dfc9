# TRANSITIONAL: cli/install.py reads `agents.interface.AGENTS` instead, and this file goes.
from apex_refinery.agents import interface

AGENTS = {name: agent.installer() for name, agent in interface.AGENTS.items()}
