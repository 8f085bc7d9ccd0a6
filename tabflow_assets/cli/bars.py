"""Progress on a terminal: a row for each table or datasource that has been started."""

from collections.abc import Iterator

from rich import progress
from rich.console import Console, RenderableType
from rich.progress import Progress, Task, TaskID
from rich.table import Table
from rich.text import Text

from tabflow_assets.assets.datasource.state import RefreshEvent, RefreshOutcome
from tabflow_assets.cli.output import printable
from tabflow_assets.operations.outcome import Outcome
from tabflow_assets.operations.reporter import Reporter

# The line that counts hidden rows, and the cursor's. What scrolls away cannot be erased.
_SPARE_LINES = 2
_DONE, _FAILED = Text("✓", "green"), Text("✗", "red")


class Bars(Progress, Reporter):
    def __init__(self, console: Console) -> None:
        self._rows: dict[str, TaskID] = {}
        self._spinner = progress.SpinnerColumn(finished_text=_DONE)
        self._bar, self._days = progress.BarColumn(bar_width=30), progress.MofNCompleteColumn()
        self._time = progress.TimeElapsedColumn()
        super().__init__(console=console, transient=True)

    def table_started(self, name: str, days: int) -> None:
        self._rows[name] = self.add_task(name, total=days)

    def days_done(self, name: str, days: int) -> None:
        self.advance(self._rows[name], days)

    def table_finished(self, outcome: Outcome) -> None:
        self._end(outcome.name, failed=bool(outcome.failed or outcome.error))

    def refresh_event(self, event: RefreshEvent) -> None:
        if event.level == "warning":
            self.console.print(Text(printable(event.message), "yellow"))
            return
        if event.name not in self._rows:
            self._rows[event.name] = self.add_task(event.name, total=None)
        self.update(self._rows[event.name], news=event.message.partition(": ")[2].rstrip("."))

    def refresh_finished(self, outcome: RefreshOutcome) -> None:
        self._end(outcome.name, failed=outcome.status == "failed", news=outcome.status)

    def _end(self, name: str, *, failed: bool, news: str = "") -> None:
        if name in self._rows:
            self.stop_task(self._rows[name])
            self.update(self._rows[name], mark=_FAILED if failed else _DONE, news=news)

    def get_renderables(self) -> Iterator[RenderableType]:
        tasks = self.tasks
        # Rich draws once before it has a console.
        shown = _most_telling(tasks, self.console.height - _SPARE_LINES) if tasks else []
        if hidden := len(tasks) - len(shown):
            yield Text(f"  and {hidden} more", "dim")
        grid = Table.grid(padding=(0, 1))
        # Only the third gives way on a narrow terminal, and no row takes two lines.
        for no_wrap in (True, True, False, True):
            grid.add_column(no_wrap=no_wrap)
        for task in shown:
            mark = task.fields.get("mark") or self._spinner(task)
            grid.add_row(mark, Text(task.description), self._state(task), self._time(task))
        yield grid

    def _state(self, task: Task) -> RenderableType:
        if task.total is None:
            news = printable(task.fields.get("news", ""))
            return Text(news, "dim", no_wrap=True, overflow="ellipsis")
        days = Table.grid(padding=(0, 1))
        days.add_row(self._bar(task), self._days(task))
        return days


def _most_telling(tasks: list[Task], room: int) -> list[Task]:
    """Those at work, then failures, then the latest; in their own order."""

    def rank(task: Task) -> tuple[bool, bool, int]:
        mark = task.fields.get("mark")
        return task.finished or mark is not None, mark is not _FAILED, -task.id

    return sorted(sorted(tasks, key=rank)[: max(1, room)], key=lambda task: task.id)
