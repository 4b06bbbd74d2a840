#!/usr/bin/env python3
"""Records what `tofu console` answers in module/ to each line of standard input.

    crates/lang/tests/record.py < expressions.txt >> crates/lang/tests/cases/TOPIC.jsonl

A null result stands for an error. The expressions are model-written; the results are OpenTofu's.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SEPARATOR = '"-- next case --"'


def answers(expressions: list[str], module: Path) -> list[str | None]:
    """The console stops at the first error, so it is started again after each."""
    results: list[str | None] = []
    while len(results) < len(expressions):
        batch = expressions[len(results) :][:1000]
        done = subprocess.run(
            ["tofu", "console", "-no-color"],
            input="".join(f"{expression}\n{SEPARATOR}\n" for expression in batch).encode(),
            cwd=module,
            capture_output=True,
            check=False,
        )
        answered = done.stdout.decode(errors="replace").split(f"\n{SEPARATOR}\n")[:-1]
        results += answered
        if len(answered) < len(batch):
            results.append(None)
    return results


def main() -> None:
    expressions = [line for line in sys.stdin.read().split("\n") if line.strip()]
    with tempfile.TemporaryDirectory() as scratch:
        module = Path(shutil.copytree(Path(__file__).parent / "module", Path(scratch) / "module"))
        # Most errors can be found without a restart.
        verdicts = answers([f"can({expression})" for expression in expressions], module)
        valid = [e for e, verdict in zip(expressions, verdicts, strict=True) if verdict != "false"]
        results = dict(zip(valid, answers(valid, module), strict=True))
    for expression in expressions:
        case = {"expr": expression, "result": results.get(expression)}
        print(json.dumps(case, ensure_ascii=False))


if __name__ == "__main__":
    main()
