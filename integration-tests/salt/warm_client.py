"""Prints how many seconds Salt's own client takes for so many serial jobs: CONFIG COUNT."""

import sys
import time

import salt.client


def main(config: str, count: int) -> None:
    client = salt.client.LocalClient(config)

    def run() -> None:
        returns = client.cmd("m1", "cmd.run", ["echo hi"], timeout=60)
        if returns != {"m1": "hi"}:
            sys.exit(f"Salt has returned {returns}")

    run()
    start = time.monotonic()
    for _ in range(count):
        run()
    print(time.monotonic() - start)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
