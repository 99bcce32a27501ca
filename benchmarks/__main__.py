"""Time choicelab beside its peers, and print a Markdown table."""

import argparse
import re
import sys
from dataclasses import replace

from benchmarks import harness

PAGE = harness.ROOT / "docs" / "benchmarks.md"
HEADER = [
    "| Case | Job | choicelab | Peer | Its time | Ratio | Peak MB, ours / peer's | Result, ours / peer's |",
    "| --- | --- | --: | --- | --: | --: | --: | --: |",
]


def duration(seconds: float) -> str:
    return (
        f"{seconds:.3g} s"
        if seconds >= 1
        else f"{seconds * 1e3:.3g} ms"
        if seconds >= 1e-3
        else f"{seconds * 1e6:.0f} µs"
    )


def row(case: harness.Case) -> str | None:
    sides = [harness.measure(case, side) for side in ("ours", "peer") if getattr(case, side)]
    if errors := [side["error"] for side in sides if "error" in side]:
        print(f"{case.name} was not measured: {errors[0]}")
        return None
    peer = ["none", "", ""]
    if len(sides) > 1:
        ratio = sides[1]["seconds"] / sides[0]["seconds"]
        name = f"{case.package} {sides[1]['version']}" + f", {case.label}" * bool(case.label)
        peer = [name, duration(sides[1]["seconds"]), f"{ratio:.{(ratio < 9.95) + (ratio < 0.995)}f}x"]
    memory = " / ".join(f"{side['megabytes']:.0f}" for side in sides)
    checks = " / ".join(
        f"{side['check']:.{1 if abs(side['check']) > 100 else 3}f}" for side in sides if side["check"] is not None
    )
    return "| " + " | ".join([case.name, case.job, duration(sides[0]["seconds"]), *peer, memory, checks]) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*", help="run the cases whose names contain one of these; by default all")
    parser.add_argument("--ours", action="store_true", help="leave the peers out")
    parser.add_argument("--write", action="store_true", help="put the new rows in docs/benchmarks.md")
    options, cases, rows = parser.parse_args(), harness.load(), {}
    print(*HEADER, sep="\n")
    for name, case in cases.items():
        if options.words and not any(word in name for word in options.words):
            continue
        rows[name] = row(replace(case, peer=None) if options.ours else case)
        if rows[name]:
            print(rows[name], flush=True)
    if options.write and not options.ours:
        before, table, after = re.split(r"(?m)(^\| Case \|.*\n(?:\|.*\n)*)", PAGE.read_text(encoding="utf-8"))
        rows = {line.split("|")[1].strip(): line for line in table.splitlines()} | rows
        lines = [*HEADER, *(rows[name] for name in cases if rows.get(name))]
        PAGE.write_text(before + "\n".join(lines) + "\n" + after, encoding="utf-8")
    if failed := [name for name, line in rows.items() if not line]:
        sys.exit(f"Not measured, and so not in the table: {', '.join(failed)}")


if __name__ == "__main__":
    main()
