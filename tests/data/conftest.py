import shlex

import pytest

import puzzlebox as pb
from puzzlebox.data.asking import UnansweredError


def keywords(flags, given):
    """Options of the command, added to keywords of `read`."""
    words = [part for word in shlex.split(flags) for part in (word.split("=", 1) if word[:2] == "--" else [word])]
    merged = {name: value.copy() if isinstance(value, dict | list) else value for name, value in given.items()}
    for flag, value in zip(words[::2], words[1::2], strict=True):
        name = flag[2:].replace("-", "_")
        if name == "column":
            merged.setdefault(name, {}).update([value.split("=", 1)])
        elif name in ("where", "missed", "ignore", "table"):
            merged.setdefault(name, []).append(value)
        else:
            merged[name] = value
    return merged


@pytest.fixture
def answers():
    """Read a source that must raise one question, about these words; then read it again with each answer offered."""

    def follow(source, about, **given):
        with pytest.raises(UnansweredError, match=about) as error:
            pb.read(source, **given)
        (question,) = error.value.questions
        return [pb.read(source, **keywords(flags, given)) for flags in question.answers if "NAME" not in flags]

    return follow


@pytest.fixture
def save(tmp_path):
    """Write text, or a DataFrame as CSV or TSV, under a name that may have folders."""

    def write(name, content, encoding="utf-8"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str):
            content = content.to_csv(index=False, sep="\t" if name.endswith(".tsv") else ",")
        path.write_bytes(content.encode(encoding))
        return path

    return write
