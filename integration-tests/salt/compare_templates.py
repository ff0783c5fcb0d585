"""Renders generated templates with Salt and with Brine, and compares the results.

It runs under the Python that has Salt. Both must give the same text, or both must fail. Only the
errors in `REFUSALS` and `TOLERATED` may stand where the other side gives text.
"""

import argparse
import json
import logging
import random
import re
import resource
import subprocess
import sys
import tempfile
from collections import Counter, OrderedDict
from pathlib import Path
from typing import Any

import jinja2.defaults
import salt.config
import salt.fileclient
import salt.utils.templates
from jinja2.filters import FILTERS
from jinja2.tests import TESTS
from template_cases import FILES, FIXED, PILLAR, VARIABLES, Generator

# Parts of Brine's errors. Each is a row of "What Brine refuses" in docs/templates.md.
REFUSALS = [
    "needs a value that can be printed",
    "needs plain text, a number, a list or a map",
    "even if it is not used",
    "needs plain text for this replacement",
    "cannot hold itself",
    "38 digits at most",
    "only a finite number of 64 bits",
    "no tuple as a key in YAML",
    "is no real number",
    "MiB long at most",
    "Brine has no `\\N{NAME}`",
    "filter urlize is unknown",
    "`striptags` knows only",
    "`quote` cannot take the result",
    "this is not base64",
    "Brine's only encoding is UTF-8",
    "must have from 1 to 2 million",
    "must be from 1 to 2 million",
    "Brine has no `options`",
    "Brine has no `break` inside",
]
# Parts of Salt's errors. Each is a row of "What only Salt refuses".
TOLERATED = [
    "Reference cycle detected",
    "a string or stream input is required",
    "range.index() takes exactly one argument",
    "keywords must be strings",
    "has no element 2.0",
]
SHOWN = 20
# Some generated expressions repeat text until memory is full.
MEMORY = 2 << 30


class Salt:
    """Salt's renderer, with FILES as its file server."""

    def __init__(self, folder: Path) -> None:
        for path, text in FILES.items():
            (folder / "files" / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / "files" / path).write_bytes(text.encode())
        roots = {"base": [str(folder / "files")]}
        config = {"id": "web1", "root_dir": str(folder), "file_client": "local"}
        (folder / "minion").write_text(json.dumps(config | {"file_roots": roots}))
        # Salt prints `[nope]` as `[Undefined]`, which Brine refuses. So that is an error here too.
        setattr(jinja2.StrictUndefined, "__repr__", jinja2.StrictUndefined.__str__)  # noqa: B010
        # Salt passes on only the options of `jinja_env` that have a default here.
        setattr(jinja2.defaults, "OPTIMIZED", True)  # noqa: B010
        self.opts = salt.config.minion_config(str(folder / "minion"))
        self.client = salt.fileclient.get_file_client(self.opts)

    def render(self, template: str, optimized: bool = True) -> dict[str, str]:
        self.opts["jinja_env"] = {"optimized": optimized}
        # A state's `context` comes from an SLS, and so has ordered maps. Pillar from a master has not.
        context = json.loads(json.dumps(VARIABLES), object_pairs_hook=OrderedDict)
        context["pillar"] = json.loads(json.dumps(PILLAR))
        context.update(opts=self.opts, saltenv="base", fileclient=self.client)
        try:
            return {"text": salt.utils.templates.render_jinja_tmpl(template, context)}
        except Exception as error:  # noqa: BLE001 (Salt can fail as it describes an error)
            return {"error": str(error)}


def render_with_brine(program: str, templates: list[str]) -> Any:
    request = {"files": FILES, "pillar": PILLAR, "variables": VARIABLES, "templates": templates}
    given = json.dumps(request).encode()
    return json.loads(subprocess.check_output([program], input=given))


def never_tried(templates: list[str], brine: Any) -> list[str]:
    """The filters and tests, of Jinja and of Brine, that no template names."""
    text = "\n".join(templates)
    filters = set(re.findall(r"\| ?(\w+)", text))
    tests = set(re.findall(r" is (?:not )?(\w+)", text) + re.findall(r"'([=!<>]=?)'", text))
    return sorted(({*FILTERS, *brine["filters"]} - filters) | ({*TESTS, *brine["tests"]} - tests))


def verdict(of_salt: dict[str, str], of_brine: dict[str, str]) -> str:
    if "error" in of_salt and "error" in of_brine:
        return "fail in both"
    if of_salt == of_brine:
        return "give the same text"
    if any(part in of_brine.get("error", "") for part in REFUSALS):
        return "are refused as documented"
    if any(part in of_salt.get("error", "") for part in TOLERATED):
        return "fail only in Salt, as documented"
    return "differ"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the example render_templates of brine-sls")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--shown", type=int, default=SHOWN, help="how many differences to print")
    args = parser.parse_args()
    logging.disable(logging.CRITICAL)
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))

    generator = Generator(random.Random(args.seed))
    templates = FIXED + generator.each_rule() + [generator.template() for _ in range(args.count)]
    brine = render_with_brine(args.program, templates)
    verdicts: Counter[str] = Counter()
    differences = []
    with tempfile.TemporaryDirectory() as folder:
        oracle = Salt(Path(folder))
        for template, of_brine in zip(templates, brine["results"], strict=True):
            of_salt = oracle.render(template)
            found = verdict(of_salt, of_brine)
            # Jinja's optimizer copies constant lists, so that `| yaml` gives those no anchor.
            has_anchor = "&id001" in of_brine.get("text", "")
            if found == "differ" and has_anchor and oracle.render(template, False) == of_brine:
                found = "differ only in anchors, as documented"
            verdicts[found] += 1
            if found == "differ":
                differences.append((template, of_salt, of_brine))

    for template, *results in sorted(differences, key=lambda case: len(case[0]))[: args.shown]:
        print(f"template: {template}" if template.isprintable() else f"template: {template!r}")
        for side, result in zip(("Salt", "Brine"), results, strict=True):
            shown = repr(result["text"]) if "text" in result else result["error"].splitlines()[0]
            print(f"{side:>8}: {shown[:400]}")
    untried = never_tried(templates, brine)
    if untried:
        print("template_cases.py has no rule for:", *untried)
    counts = ", ".join(f"{count} {what}" for what, count in verdicts.most_common())
    print(f"--seed {args.seed} --count {args.count}: {counts}")
    # An oracle that cannot render would agree with every error.
    is_oracle_broken = verdicts["give the same text"] < len(templates) / 2
    return int(bool(differences or untried or is_oracle_broken))


if __name__ == "__main__":
    sys.exit(main())
