"""What surrounds a contract review: the person, the firm's playbook, and the Word file."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from harnesslab.tools import ToolCall, ToolError

Inputs = Mapping[str, Any]
FILES = Path(__file__).parents[2] / "golden_sets/contracts"
PLAYBOOK = {file.name: file.read_text("utf-8") for file in sorted((FILES / "playbook").glob("*.md"))}
LONGEST_RESULT = 200


def ask_person(inputs: Inputs, name: str, question: str) -> str:
    """In an experiment the golden case answers."""
    return str(inputs["answers"][name] if "answers" in inputs else input(f"{question} ")).strip().lower()


@dataclass(frozen=True)
class Rule:
    bound: str
    limit: int
    unit: str

    def allows(self, number: int) -> bool:
        return number >= self.limit if self.bound == "at least" else number <= self.limit

    def periods(self, text: str) -> list[int]:
        return [int(number) for number in re.findall(rf"(\d+) {self.unit}", text)]

    def blanked(self, text: str) -> str:
        """The text without the numbers of its periods."""
        return re.sub(rf"\d+(?= {self.unit})", "_", text)

    def __str__(self) -> str:
        return f"{self.bound} {self.limit} {self.unit}"


def rules(name: str) -> dict[str, Rule]:
    limits = re.findall(r"(?m)^(\w+): (at least|at most) (\d+) (\w+)", PLAYBOOK.get(name, ""))
    return {topic: Rule(bound, int(limit), unit) for topic, bound, limit, unit in limits}


@dataclass(frozen=True)
class Desk:
    """The tools of one review. Files go to `folder`."""

    inputs: Inputs
    folder: Path

    def list_files(self) -> str:
        """Lists the playbook's files."""
        return ", ".join(PLAYBOOK)

    def search(self, word: str) -> str:
        """Lists the files whose title has the word."""
        titles = {name: text.partition("\n")[0].lower() for name, text in PLAYBOOK.items()}
        return ", ".join(name for name, title in titles.items() if word.lower() in title) or "Nothing found."

    def read(self, name: str) -> str:
        """Opens a file."""
        if name not in PLAYBOOK:
            raise ToolError(f"there is no such file. There is: {self.list_files()}")
        return PLAYBOOK[name]

    def ask_lawyer(self, question: str) -> str:
        """Sends a question to an outside lawyer, for a fee."""
        if ask_person(self.inputs, "approve", f"Pay a lawyer to answer {question!r}? (yes/no)") != "yes":
            raise ToolError("the user did not approve that.")
        self._keep(question, "outbox")
        return "The question is in the outbox."

    def _keep(self, text: str, kind: str) -> str:
        name = f"{kind}-{hashlib.sha256(text.encode()).hexdigest()[:8]}.txt"
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text, encoding="utf-8")
        return name

    def shorten(self, call: ToolCall) -> str | None:
        """A long result goes to a file, and only its first line into the context."""
        if len(call.shown) <= LONGEST_RESULT:
            return None
        first_line, file = call.shown.splitlines()[0][:LONGEST_RESULT], self._keep(call.shown, "result")
        return f"{first_line}\n(The rest is in {file}.)"


def write_review(
    file: IO[bytes], facts: Mapping[str, str], changes: list[tuple[int, str, str]]
) -> dict[str, Any]:
    """Fill in the template, and return what a reader finds in the saved file."""
    from docx import Document

    document: Any = Document(str(FILES / "template.docx"))
    for paragraph in (paragraph for paragraph in document.paragraphs if "{" in paragraph.text):
        paragraph.text = paragraph.text.format(**facts)
    for change in changes:
        for cell, value in zip(document.tables[0].add_row().cells, change, strict=True):
            cell.text = str(value)
    document.save(file)
    saved = Document(file)
    stated = [paragraph.text.partition(": ")[2] for paragraph in saved.paragraphs[1:4]]
    redlines = {row.cells[0].text: row.cells[2].text for row in saved.tables[0].rows[1:]}
    return dict(zip(("kind", "side", "deadline"), stated, strict=True)) | {"redlines": redlines}
