"""`apex lint`: would an agent load this skill, and read it as its author intended?"""
