"""Reads files and folders of logs in any known format, once and in bounded memory."""

import os
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

from toolhone.core import Catalog
from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.execution.tracing.span import NewerTrace, Span, span_in
from toolhone.usage.naming import Naming
from toolhone.usage.readers import READERS
from toolhone.usage.readers.own import OwnTraces
from toolhone.usage.readers.reader import Reader
from toolhone.usage.records import files_in, records_in
from toolhone.usage.transcript import Transcript

# A client's file may open with rows about itself, but not with this many.
_RECORDS_THAT_TELL = 1_000
_REMEDY = f"The known formats are: {'; '.join(reader.title for reader in READERS)}."


class Logs:
    """Iterate it for the conversations. The counts are whole once that has ended.

    Args:
        catalog: Calls are named after its operations.
    """

    def __init__(self, paths: Iterable[str | os.PathLike[str]], catalog: Catalog | None = None):
        self.paths = list({os.path.realpath(path): Path(path) for path in paths}.values())
        self._naming = Naming(catalog)
        self.conversations = self.other_files = 0
        self.formats: Counter[str] = Counter()
        self.unreadable = 0
        self._first_unreadable = ""
        self._broken = set[Path]()

    def __iter__(self) -> Iterator[Transcript]:
        return (each for each in self._read(raw=False) if isinstance(each, Transcript))

    def spans(self) -> Iterator[Span]:
        """Our own traces as they were written, and other logs in the same form."""
        for each in self._read(raw=True):
            yield from each.spans() if isinstance(each, Transcript) else [each]

    def to_json(self) -> Json:
        return {
            "files": dict(self.formats),
            "conversations": self.conversations,
            "unreadable_lines": self.unreadable,
            "other_files": self.other_files,
        }

    @property
    def warnings(self) -> list[str]:
        lines = "1 line" if self.unreadable == 1 else f"{self.unreadable:,} lines"
        text = f"Left out {lines} that could not be read. The first is in {self._first_unreadable}."
        return [text] if self.unreadable else []

    def _read(self, *, raw: bool) -> Iterator[Transcript | Span]:
        readers, seen = [kind() for kind in READERS], dict[Path, bool]()
        for given in self.paths:
            files = files_in(given) if given.is_dir() else [given]
            for path in files:
                if (real := path.resolve()) not in seen:
                    seen[real] = yield from self._file(path, readers, raw)
            if not any(seen[path.resolve()] for path in files):
                if given in self._broken:
                    remedy = "If the export was cut short or edited, make it again."
                    raise InputError("is not valid JSON", path=given, remedy=remedy)
                problem = "holds no log" if given.is_dir() else "is not a log"
                raise InputError(f"{problem} in a known format", path=given, remedy=_REMEDY)
        self.other_files = list(seen.values()).count(False)
        for reader in readers:
            reader.close()
            yield from self._drained(reader)

    def _file(
        self, path: Path, readers: list[Reader], raw: bool
    ) -> Generator[Transcript | Span, None, bool]:
        """Returns whether it is a log. An empty file is one."""
        used: list[Reader] = []
        lost, first, number = 0, None, 0
        for number, (line, record) in enumerate(records_in(path), 1):
            knowing = (each for each in (*used, *readers) if record and each.recognises(record))
            if record is None or (reader := next(knowing, None)) is None:
                # Clients write many kinds of row that are about nothing that was said.
                lost += record is None or "type" not in record
                if not used and number >= _RECORDS_THAT_TELL:
                    break
            else:
                used += [] if reader in used else [reader]
                try:
                    with reader.guarded():
                        if raw and isinstance(reader, OwnTraces):
                            yield span_in(record)
                        else:
                            reader.add(record)
                except NewerTrace as error:
                    remedy = "Upgrade toolhone."
                    raise InputError(str(error), path=path, line=line, remedy=remedy) from None
                lost, reader.unreadable = lost + reader.unreadable, 0
                yield from self._drained(reader)
            first = first or (line if lost else None)
        for reader in used:
            reader.end_file()
            self.formats[reader.title] += 1
            lost, reader.unreadable = lost + reader.unreadable, 0
            yield from self._drained(reader)
        if number == 1 and record is None and line is None and path.suffix != ".db":
            self._broken.add(path)
        if used and lost:
            self.unreadable += lost
            self._first_unreadable = self._first_unreadable or f"{path}{f':{first}' * bool(first)}"
        return bool(used) or not number

    def _drained(self, reader: Reader) -> Iterator[Transcript]:
        for transcript in reader.taken():
            self._naming.apply(transcript)
            self.conversations += bool(transcript.exchanges)
            yield transcript
