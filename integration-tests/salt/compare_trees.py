"""Compiles every SLS of some state trees with Salt and with Brine, and compares the results.

It runs under the Python that has Salt. Each SLS is compiled for Debian and for RedHat grains,
with and without the tree's pillar, which is its `pillar/` folder or its `pillar.example`.
"""

import argparse
import difflib
import importlib
import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

GRAINS = {
    "Debian": {
        "os": "Debian",
        "os_family": "Debian",
        "osfinger": "Debian-12",
        "oscodename": "bookworm",
        "osrelease": "12",
        "osmajorrelease": 12,
        "osarch": "amd64",
    },
    "RedHat": {
        "os": "Rocky",
        "os_family": "RedHat",
        "osfinger": "Rocky Linux-9",
        "oscodename": "Blue Onyx",
        "osrelease": "9.4",
        "osmajorrelease": 9,
        "osarch": "x86_64",
    },
}
PATH = os.environ["PATH"]
FAILED = "failed"
REQUISITES = {"require", "watch", "onchanges", "onfail", "prereq"}


def names(tree: Path) -> Iterator[str]:
    for file in sorted(tree.rglob("*.sls")):
        parts = file.relative_to(tree).with_suffix("").parts
        if parts[0] not in ("test", "pillar", "top") and not any("." in part for part in parts):
            yield ".".join(parts).removesuffix(".init")


def configure(folder: Path, tree: Path, family: str, with_pillar: bool) -> None:
    pillar = folder / "pillar"
    if with_pillar and (tree / "pillar").is_dir():
        shutil.copytree(tree / "pillar", pillar)
    pillar.mkdir(exist_ok=True)
    if with_pillar and (tree / "pillar.example").exists():
        shutil.copy(tree / "pillar.example", pillar / "example.sls")
        (pillar / "top.sls").write_text("base: {'*': [example]}\n")
    (folder / "top").mkdir()
    config = {
        "id": "web1",
        "root_dir": str(folder),
        "file_client": "local",
        "grains": GRAINS[family],
        "file_roots": {"base": [str(folder / "top"), str(tree)]},
        "pillar_roots": {"base": [str(pillar)]},
    }
    (folder / "minion").write_text(json.dumps(config))


def calls(folder: Path, tree: Path) -> Iterator[tuple[str, list[str]]]:
    """Yields each call with its label, once the top file for it is in place."""
    if (tree / "top.sls").exists():
        for function in ("pillar.items", "state.show_top", "state.show_highstate"):
            yield function, [function]
        yield "state.show_lowstate", ["state.show_lowstate"]
    for name in names(tree):
        yield f"show_low_sls {name}", ["state.show_low_sls", name]
        (folder / "top/top.sls").write_text(json.dumps({"base": {"*": [name]}}))
        yield f"show_lowstate {name}", ["state.show_lowstate"]


def of_salt(folder: Path, tree: Path) -> dict[str, Any]:
    # Salt loads its pkg states for RedHat grains only if it finds a package manager.
    (folder / "dnf").symlink_to("/bin/false")
    os.environ["PATH"] = f"{PATH}:{folder}"
    options = importlib.import_module("salt.config").minion_config(str(folder / "minion"))
    options |= {"__cli": "salt-call", "fileserver_list_cache_time": 0}
    caller = importlib.import_module("salt.client").Caller(mopts=options)
    results = {}
    for label, call in calls(folder, tree):
        try:
            value = caller.cmd(*call, **({"unmask": True} if call == ["pillar.items"] else {}))
            value = json.loads(json.dumps(value, default=str))
        except Exception as error:  # noqa: BLE001 (Salt raises any kind for a bad tree)
            value = [str(error)]
        is_error = isinstance(value, list) and any(isinstance(item, str) for item in value)
        results[label] = {FAILED: value} if is_error else value
    (folder / "top/top.sls").unlink(missing_ok=True)
    return results


def of_brine(brine: str, folder: Path, call: list[str]) -> Any:
    command = [brine, "call", "-c", str(folder), "--out=json", *call, "unmask=True"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return json.loads(done.stdout)["local"] if done.returncode == 0 else {FAILED: done.stdout}


def once_each(value: Any) -> Any:
    """Salt repeats a requisite for each later item of the `_in` list that has added it."""
    for chunk in value if isinstance(value, list) else []:
        for key in chunk.keys() & REQUISITES:
            chunk[key] = list({json.dumps(item): item for item in chunk[key]}.values())
    return value


def verdict(salt: Any, brine: Any) -> str:
    if FAILED in salt:
        return "both fail" if FAILED in brine else "only Salt fails"
    return "same" if once_each(salt) == once_each(brine) else "DIFFERENT"


def show(title: str, salt: Any, brine: Any) -> None:
    left, right = (json.dumps(it, indent=1, sort_keys=True).splitlines() for it in (salt, brine))
    lines = list(difflib.unified_diff(left, right, "Salt", "Brine", n=2, lineterm=""))
    shown = [str(brine[FAILED])] if FAILED in brine else lines[:30]
    print(f"DIFFERENT: {title}", *(line[:600] for line in shown), sep="\n", flush=True)


def compare(brine: str, tree: Path, cache: Path | None) -> Counter[str]:
    tally: Counter[str] = Counter()
    for family in GRAINS:
        for with_pillar in (True, False):
            case = f"{tree.name} {family} {'with' if with_pillar else 'without'} pillar"
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                configure(folder, tree, family, with_pillar)
                kept = (cache or folder) / f"{case}.json"
                if not kept.exists():
                    kept.write_text(json.dumps(of_salt(folder, tree)))
                expected = json.loads(kept.read_text())
                for label, call in calls(folder, tree):
                    found = of_brine(brine, folder, call)
                    tally[verdict(expected[label], found)] += 1
                    if verdict(expected[label], found) == "DIFFERENT":
                        show(f"{case}: {label}", expected[label], found)
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("brine", help="the binary")
    parser.add_argument("trees", type=Path, help="a folder that holds one folder for each tree")
    parser.add_argument("--cache", type=Path, help="a folder that keeps Salt's results")
    parser.add_argument("--strict", action="store_true", help="fail if Salt does")
    args = parser.parse_args()
    sys.argv[1:] = []
    logging.disable(logging.CRITICAL)
    total: Counter[str] = Counter()
    for tree in sorted(path for path in args.trees.resolve().iterdir() if path.is_dir()):
        tally = compare(args.brine, tree, args.cache)
        print(f"{tree.name}: {dict(tally)}", flush=True)
        total += tally
    print(f"in all: {dict(total)}")
    is_good = total["same"] == total.total() if args.strict else not total["DIFFERENT"]
    return 0 if is_good and total["same"] else 1


if __name__ == "__main__":
    sys.exit(main())
