"""Values as one line of JSON that is also YAML."""

import json
import re

_ENCODE = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
_NOT_RAW_IN_YAML = r"[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufeff\ufffe\uffff]"


def flow(value: object) -> str:
    line = _ENCODE(value)
    if line.isascii() and "\x7f" not in line:
        return line
    line = line.encode(errors="replace").decode()
    return re.sub(_NOT_RAW_IN_YAML, lambda found: f"\\u{ord(found[0]):04x}", line)
