"""The log files of Presentation (Neurobehavioral Systems)."""

from pathlib import Path

import pandas as pd

from puzzlebox.data.cells import ROW
from puzzlebox.data.formats.request import Request
from puzzlebox.data.formats.rigs.logs import Lines, event_table, garbled
from puzzlebox.errors import DataError

SIGNATURE = rb"Trial\tEvent Type\tCode\t"
COLUMNS = ("Event Type", "Code", "Time", "TTime")

_TICKS_A_SECOND = 10_000


def read_presentation(path: Path, log: Lines, request: Request) -> pd.DataFrame:
    """Each row is the event `<its type> <its code>`, such as `Response 2`."""
    header: list[str] = []
    events, rows, written = [], [], None
    lines = iter(log)
    for number, line in lines:
        cells = [cell.strip() for cell in line.split("\t")]
        if line.startswith("Logfile written"):
            written = pd.to_datetime(line.partition("-")[2].strip(), errors="coerce")
        elif cells[0] == "Event Type":  # a second table repeats the stimuli, with their responses
            request.ledger.rows["the second table of a Presentation log"] += sum(1 for _ in lines)
        elif "Event Type" in cells:
            if header:
                raise DataError(f"{path}, line {number}: a second log begins. Keep each in a file of its own.")
            header = cells
        elif header:
            row = dict(zip(header, cells, strict=False))
            if not row.get("Time", "").isdecimal():
                raise garbled(path, number, line, "Presentation")
            events.append((number, int(row["Time"]) / _TICKS_A_SECOND, f"{row['Event Type']} {row['Code']}".strip()))
            rows.append(row)
    facts = {"subject": next((row["Subject"] for row in rows if row.get("Subject")), None)}
    facts["session"] = None if pd.isna(written) else f"{written:%Y-%m-%dT%H:%M:%S}"
    # A scenario's own fields stand between the code and the time, under names such as `side(str)`.
    own = header[header.index("Code") + 1 : header.index("Time")] if events else []
    variables = pd.DataFrame(rows, columns=own, dtype="str").replace("", None)
    return event_table(path, "Presentation", events, facts, variables).sort_values(["time", ROW], ignore_index=True)
