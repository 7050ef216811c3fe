#!/usr/bin/env python3
"""Draws docs/interface.svg from the real program, which it runs in tmux.

Usage: docs/picture.py BEEHIVE
"""

import json
import re
import subprocess
import sys
import tempfile
import time
import unicodedata
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path

COLUMNS, ROWS = 112, 24
CELL_WIDTH, CELL_HEIGHT, MARGIN = 8.4, 17, 12
PAPER, INK = "#16181d", "#d8dee9"
PATIENCE_SECONDS = 180


@dataclass(frozen=True)
class Pen:
    colour: str = INK
    bold: bool = False
    dim: bool = False
    reverse: bool = False

    def after(self, codes: list[int]) -> "Pen":
        """The pen after one SGR sequence, of those that the interface sends."""
        match codes:
            case []:
                return self
            case [0, *rest]:
                return Pen().after(rest)
            case [38, 5, index, *rest]:
                cube = ((index - 16) // step % 6 for step in (36, 6, 1))
                colour = "".join(f"{level and 55 + 40 * level:02x}" for level in cube)
                return replace(self, colour=f"#{colour}").after(rest)
        code = codes[0]
        colour = INK if code == 39 else self.colour
        bold, dim = self.bold or code == 1, self.dim or code == 2
        return Pen(colour, bold, dim, self.reverse or code == 7).after(codes[1:])


def svg(capture: str, columns: int) -> str:
    """Each character is placed by itself, so the picture holds in any font."""
    shapes: list[str] = []
    pen, lines = Pen(), capture.splitlines()
    for row, line in enumerate(lines):
        column, top = 0, MARGIN + row * CELL_HEIGHT
        for codes, text in re.findall(r"\x1b\[([\d;]*)m|([^\x1b]+)", line):
            if not text:
                pen = pen.after([int(code or 0) for code in codes.split(";")])
                continue
            start, glyphs = column, ""
            for character in text:
                if character != " ":
                    x = MARGIN + column * CELL_WIDTH
                    glyphs += f'<tspan x="{x:.1f}">{escape(character)}</tspan>'
                column += 2 if unicodedata.east_asian_width(character) == "W" else 1
            if pen.reverse:
                shapes.append(
                    f'<rect x="{MARGIN + start * CELL_WIDTH:.1f}" y="{top}" height="{CELL_HEIGHT}"'
                    f' width="{(column - start) * CELL_WIDTH:.1f}" fill="{pen.colour}"/>'
                )
            look = f'fill="{PAPER if pen.reverse else pen.colour}"'
            look += ' font-weight="bold"' * pen.bold + ' opacity=".6"' * pen.dim
            if glyphs:
                shapes.append(f'<text y="{top + 13}" {look}>{glyphs}</text>')
    width = round(2 * MARGIN + columns * CELL_WIDTH)
    height = 2 * MARGIN + len(lines) * CELL_HEIGHT
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        ' font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="14">'
    )
    paper = f'<rect width="{width}" height="{height}" rx="8" fill="{PAPER}"/>'
    return "\n".join([head, paper, *shapes, "</svg>\n"])


def photograph(program: str, folder: Path) -> str:
    """Sets up a host of practice agents in `folder`, and captures its Agents screen."""
    environment = {
        "HOME": str(folder),
        "BEEHIVE_HOME": str(folder / "state"),
        "BEEHIVE_SEARCH_PATH": str(folder),
        "PATH": "/usr/bin:/bin:/usr/local/bin:/opt/homebrew/bin",
        "LANG": "C.UTF-8",
    }

    def run(*command: str) -> str:
        return subprocess.check_output(command, env=environment, text=True)

    def beehive(words: str, *more: str) -> None:
        run(program, *words.split(), *more)

    def tmux(words: str, *more: str) -> str:
        return run("tmux", "-u", "-S", str(folder / "tmux"), *words.split(), *more)

    def wait_for(text: str) -> None:
        give_up = time.monotonic() + PATIENCE_SECONDS
        while text not in (screen := tmux("capture-pane -p")):
            if time.monotonic() > give_up:
                sys.exit(f"never seen: {text}\n{screen}")
            time.sleep(0.1)

    definition = folder / "practice.json"
    definition.touch(mode=0o600)
    harness = {
        "id": "practice",
        "label": "Practice",
        "contract": "acp",
        "profile": "system-prompt",
    }
    definition.write_text(
        json.dumps({**harness, "executable": program, "args": ["practice-agent"]})
    )
    beehive("init --name studio --secrets file")
    try:
        beehive("harness add", str(definition))
        beehive("runtime add practice --harness practice --model none")
        for name in ["builder", "docs", "reviewer", "scout", "triage"]:
            beehive(f"agent add {name} --runtime practice")
            if name != "docs":
                beehive(f"agent start {name}")
        beehive("ask builder hello")
        beehive("agent save builder --daily-tokens 5M")
        tmux(f"new-session -d -x {COLUMNS} -y {ROWS}", "env", program)
        try:
            wait_for("tokens today")
            return tmux("capture-pane -p -e -N")
        finally:
            tmux("kill-server")
    finally:
        beehive("service stop")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        capture = photograph(str(Path(sys.argv[1]).resolve()), Path(folder))
    Path(__file__).with_name("interface.svg").write_text(
        svg(capture, COLUMNS), encoding="utf-8"
    )


if __name__ == "__main__":
    main()
