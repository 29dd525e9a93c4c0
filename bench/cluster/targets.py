"""What the benchmarks must meet."""

import sys


def judge(targets: dict[str, bool]) -> None:
    """Prints whether each is met, and exits non-zero unless all are."""
    for target, is_met in targets.items():
        print(f"  target, {target}: {'met' if is_met else 'MISSED'}")
    sys.exit(0 if all(targets.values()) else 1)
