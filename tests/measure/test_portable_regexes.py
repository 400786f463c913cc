import re
from pathlib import Path

import engine

POSSESSIVE_GROUP = re.compile(r"(?<!\\)\)(?:[*+?]|\{+[\d,]+\}+)\+")


def test_no_regex_repeats_a_group_possessively():
    """Before Python 3.11.5, such a group keeps what a failed try consumed. Write (?>(?:…)*) instead."""
    found = [
        f"{path}:{number}"
        for path in Path(engine.__file__).parent.rglob("*.py")
        for number, line in enumerate(path.read_text().split("\n"), 1)
        if POSSESSIVE_GROUP.search(line)
    ]

    assert found == []
