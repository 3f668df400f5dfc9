# TRANSITIONAL
from apex_refinery.engine.check_types.games.words import require_word_list, word_list_identity

__all__ = ["require_word_list", "word_list_identity"]
