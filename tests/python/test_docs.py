"""The manual's examples run, its links lead somewhere, and its reference is current.

Each page's Python blocks run in order as one program, and then its commands run, in a folder of
stand-in files. The CPU takes the place of any accelerator that an example names, so this checks the
calls and not the devices. What cannot run even so is in NOT_RUN, with the reason.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import doc_files
import pytest
from huggingface_hub import hf_hub_download
from servers import serving

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"

# A pattern, and why a Python block or a command that has it is not run.
NOT_RUN = {
    r"^(apt|pip|npm|source|cmake|ninja) ": "it installs or builds, as tests/install does",
    r"^\./dev ": "it is what runs these tests",
    r"^(\w+=\S+ )*(build/|bin/|\.venv/bin/pytest)": "it runs a test program or a fuzzer",
    r"^\S*python (bench|tests/fuzz)/": "it is a benchmark, or feeds a fuzzer",
    r"^python3 -m http\.server": "it serves the browser build, as tests/browser does",
    r"^optimum-cli |onnxruntime_genai\.models": "it is another project's exporter",
    r"\btorch\.": "it needs a GPU and PyTorch",
    r"\bcv2\.": "it needs OpenCV",
    r"offramp\.ray": "it needs a Ray cluster, which tests/ray starts",
    '"stateN"': "it shows two alternatives, which no one model fits",
    r"model\.xml": "only OpenVINO runs its own format",
}
ACCELERATOR = r"(?:cuda|vulkan|opencl|halide|openvino|cann|hiai|timvx)"


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    return [text for language, text in found if language in languages]


def commands(page):
    """Each with the output that the page shows for it."""
    for text in blocks(page, "sh"):
        lines = text.replace("\\\n", "").splitlines()
        yield from ((line, "") for line in lines if line.strip())
    for text in blocks(page, "console"):
        yield from re.findall(r"^\$ (.*)\n((?:[^$].*\n|\n)*)", text, re.MULTILINE)


def examples(page):
    return [*blocks(page, "python"), *(line for line, _ in commands(page))]


def can_run(example):
    return not any(re.search(pattern, example) for pattern in NOT_RUN)


def on_the_cpu(example):
    return re.sub(rf'(--device |devices=\["){ACCELERATOR}', r"\1cpu", example)


def call(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, input="hello\n", capture_output=True, text=True, timeout=300, check=False
    )


def run_python(page, prelude):
    program = [on_the_cpu(it) for it in blocks(page, "python") if can_run(it)]
    if not program:
        return ""
    Path("page.py").write_text("\n".join([prelude, *program]))
    done = call("page.py")
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_command(line, shown):
    program, *arguments = shlex.split(on_the_cpu(line), comments=True)
    assert program in ("offramp", "python"), f"run it here, or add it to NOT_RUN: {line}"
    fails = shown.startswith("offramp: error:")
    if arguments[0] == "serve":
        # Of two ports the last counts, and 0 takes a free one.
        arguments += ["--port", "0"]
        if not fails:
            with serving(*arguments[1:]):
                return
    done = call(*(["-m", "offramp"] if program == "offramp" else []), *arguments)
    assert done.returncode == fails, f"{line}\n{done.stderr}"
    assert not fails or done.stderr == shown


def run_commands(page):
    for line, shown in commands(page):
        if can_run(line):
            run_command(line, shown)


def by_name(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


@by_name([it for it in PAGES if it != TUTORIAL and any(map(can_run, examples(it)))])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A folder that has no stand-in must not be taken for an id on the hub.
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    doc_files.write_files(tmp_path, "\n".join(examples(page)))
    run_commands(page)
    run_python(page, doc_files.VARIABLES)


def test_the_tutorial_prints_what_it_shows(tmp_path, monkeypatch):
    try:
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"cannot download the model: {error}")
    monkeypatch.chdir(tmp_path)
    printed = run_python(TUTORIAL, "")
    for shown in blocks(TUTORIAL, "text"):
        assert shown in printed
    assert float(re.search(r"a cosine of (\d\.\d+)", printed)[1]) > 0.98
    run_commands(TUTORIAL)


def test_what_is_not_run_still_exists():
    skipped = [it for page in PAGES for it in examples(page) if not can_run(it)]
    for pattern in NOT_RUN:
        assert any(re.search(pattern, it) for it in skipped), f"no example has {pattern}"
    for script in re.findall(r"\b(?:bench|tests)/[\w/]+\.py", "\n".join(skipped)):
        assert (ROOT / script).exists()
    for verb in re.findall(r"^\./dev (\w+)", "\n".join(skipped), re.MULTILINE):
        assert f"#   ./dev {verb} " in (ROOT / "dev").read_text()


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def links(page):
    """The file and the anchor of each link within the project."""
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in [*PAGES, ROOT / "CHANGELOG.md"]
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert {it.resolve() for it in others} <= {target for target, _ in links(readme)}


def test_the_reference_is_current():
    done = call(ROOT / "scripts/reference.py")
    assert done.returncode == 0, done.stderr
    assert (ROOT / "docs/reference.md").read_text() == done.stdout, "run ./dev reference"
