import re
import sys


def slug(title: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")


if __name__ == "__main__":
    print(slug(sys.stdin.buffer.read().decode()))
