"""Prints a JSON plan or a state as sorted lines that are equal for equal results.

It is a process of its own because a child's peak memory starts from that of its parent, which
must therefore never load a large document.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# What differs between two runs of one program: identifiers and times.
RANDOM = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{4}-\d\d-\d\dT[\d:]{8}Z")


def entries(document: dict[str, Any]) -> Iterator[list[Any]]:
    for resource in document.get("resource_changes", []):
        change = resource["change"]
        yield [resource["address"], *map(change.get, ["actions", "after", "after_unknown"])]
    for name, change in document.get("output_changes", {}).items():
        yield [name, change["actions"], change.get("after")]
    for resource in document.get("resources", []):
        address = [resource.get("module"), resource["type"], resource["name"]]
        for instance in resource["instances"]:
            yield [*address, instance.get("index_key"), instance["attributes"]]
    for name, output in document.get("outputs", {}).items():
        yield [name, output["value"]]


def main() -> None:
    document = json.loads(Path(sys.argv[1]).read_bytes())
    lines = (RANDOM.sub("*", json.dumps(entry, sort_keys=True)) for entry in entries(document))
    print("\n".join(sorted(lines)))


if __name__ == "__main__":
    main()
