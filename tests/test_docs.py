"""Every example in the manual runs, every link leads somewhere, and the reference is up to date."""

import os
import re
import runpy
import shlex
import shutil
from pathlib import Path
from urllib.parse import unquote

import matplotlib.pyplot as plt
import pytest

import puzzlebox as pb
from puzzlebox.cli import main

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = sorted(DOCS.rglob("*.md"))
FENCED = re.compile(r"^```(\w*)[^\n]*\n(.*?)^```", re.MULTILINE | re.DOTALL)


def commands(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.lstrip().startswith("puzzlebox ")]


def run_examples(page, shells=("sh",), real_data=False):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in FENCED.finditer(text):
        language, code = block.groups()
        if language == "python" and (real_data or "# needs the real data" not in code):
            blank_lines = "\n" * text.count("\n", 0, block.start(2))  # so that a traceback names the page's own line
            exec(compile(blank_lines + code, str(page), "exec"), namespace)
        elif language in shells:
            for arguments in commands(code):
                assert main(arguments) == 0, f"puzzlebox {shlex.join(arguments)}"


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)[^)]*\)", prose(page)):
        file, _, anchor = unquote(link).partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            broken.append(link)
    return broken


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run(page, empty_folder):
    folders = list(Path(os.environ["PUZZLEBOX_DATA"]).glob("*/")) if os.environ.get("PUZZLEBOX_DATA") else []
    for folder in folders if page.stem == "effects" else ():
        (empty_folder / folder.name).symlink_to(folder)
    run_examples(page, real_data=bool(folders))


@pytest.mark.slow
def test_the_commands_for_hbayesdm_run_on_its_files(real_formats, empty_folder):
    for file in (real_formats / "hbayesdm").glob("*.txt"):
        shutil.copyfile(file, file.name)
    run_examples(DOCS / "hbayesdm.md", shells=("sh", "console"))


def test_the_guide_for_students_names_real_phenomena():
    named = re.findall(r"puzzlebox reproduce ([\w-]+)", (DOCS / "students.md").read_text(encoding="utf-8"))
    assert named
    assert set(named) <= set(pb.phenomena.names())


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.stem)
def test_the_links_resolve(page):
    assert broken_links(page) == []


def test_a_faulty_page_would_be_caught(empty_folder):
    page = empty_folder / "page.md"
    page.write_text(
        "# Here\n[a](#here) [b](page.md#gone) [c](gone.md) [d](https://example.org)\n"
        "```sh\npuzzlebox simulate --task bandit \\\n  --model unheard-of  # no such model\n```\n"
    )
    assert broken_links(page) == ["page.md#gone", "gone.md"]
    with pytest.raises(AssertionError, match="--task bandit --model unheard-of"):
        run_examples(page)


def test_the_reference_is_up_to_date():
    generated = runpy.run_path(str(DOCS / "make_reference.py"))["page"]()
    is_current = (DOCS / "reference.md").read_text(encoding="utf-8") == generated  # a diff of it would be slow
    assert is_current, "Run `python docs/make_reference.py`."
