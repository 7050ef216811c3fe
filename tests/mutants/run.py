#!/usr/bin/env python3
"""Shows that the inbox's simulation fails when any one mend of `mends.toml` is taken out.

Usage: tests/mutants/run.py [MEND...]

A copy of `model` is compiled once, with each mend behind a switch that a variable sets.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
COPY = ROOT / "target/mutants"

Mends = dict[str, dict[str, str]]


def add_switches(mends: Mends) -> None:
    shutil.rmtree(COPY, ignore_errors=True)
    shutil.copytree(ROOT / "host/src/model", COPY / "model")
    (COPY / "root.rs").write_text("mod model;\n")
    for name, mend in mends.items():
        path = COPY / "model/inbox" / mend["file"]
        text, code = path.read_text(), mend["code"]
        if text.count(code) != 1:
            sys.exit(
                f"{mend['file']} has the code of {name} {text.count(code)} times. Correct mends.toml."
            )
        switch = (
            f'(if crate::is_out("{name}") {{ {mend["without"]} }} else {{ {code} }})'
        )
        path.write_text(text.replace(code, switch))


def build() -> str:
    command = ["cargo", "test", "--workspace", "--test=mutants", "--no-run"]
    built = subprocess.run(
        [*command, "--message-format=json-render-diagnostics"],
        cwd=ROOT,
        env={**os.environ, "BEEHIVE_MUTANT": str(COPY / "root.rs")},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    messages = [json.loads(line) for line in built.stdout.splitlines()]
    return next(
        str(it["executable"])
        for it in messages
        if it.get("target", {}).get("name") == "mutants"
    )


def faults_without(program: str, name: str, mend: dict[str, str]) -> list[str]:
    """The simulations run side by side, and all are ended once one shows the expected fault."""
    # A mend that names no simulation is looked for in all.
    tests = "inbox::simulation::" + mend.get("simulation", "")
    faults: list[str] = []
    with subprocess.Popen(
        [program, tests, "--nocapture", "--test-threads=16"],
        env={"BEEHIVE_MEND": name},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as simulations:
        for line in simulations.stderr or []:
            faults += re.findall(r"^(.*), in the schedule with seed \d+$", line)
            if mend["fault"] in faults:
                simulations.kill()
                break
    return faults


def main() -> None:
    mends: Mends = tomllib.loads((HERE / "mends.toml").read_text())
    add_switches(mends)
    program = build()
    missed = []
    for name in sys.argv[1:] or mends:
        faults = faults_without(program, name, mends[name])
        print(f"without {name}: {faults or 'no schedule fails'}", flush=True)
        if mends[name]["fault"] not in faults:
            missed.append(name)
    if missed:
        sys.exit(
            f"The simulation misses the loss of {', '.join(missed)}. Add the case or the check."
        )


if __name__ == "__main__":
    main()
