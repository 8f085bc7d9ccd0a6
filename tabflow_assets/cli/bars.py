"""Progress on a terminal: a row for each table or datasource that has been started."""

from collections.abc import Iterator

from rich import progress
from rich.console import Console, RenderableType
from rich.progress import Progress, Task, TaskID
from rich.table import Table
from rich.text import Text

from tabflow_assets.cli.output import printable
from tabflow_assets.engine.results import AssetResult, Reporter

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

    def started(self, name: str, partitions: int) -> None:
        self._rows[name] = self.add_task(name, total=partitions)

    def advanced(self, name: str, partitions: int) -> None:
        self.advance(self._rows[name], partitions)

    def job_event(self, name: str, message: str, *, is_warning: bool) -> None:
        if is_warning:
            self.console.print(Text(printable(message), "yellow"))
            return
        if name not in self._rows:
            self._rows[name] = self.add_task(name, total=None)
        self.update(self._rows[name], latest=message.partition(": ")[2].rstrip("."))

    def ended(self, result: AssetResult) -> None:
        if (row := self._rows.get(result.name)) is not None:
            self.stop_task(row)
            mark = _FAILED if result.failed or result.error else _DONE
            self.update(row, mark=mark, latest=result.summary.word if result.summary else "")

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
            latest = printable(task.fields.get("latest", ""))
            return Text(latest, "dim", no_wrap=True, overflow="ellipsis")
        days = Table.grid(padding=(0, 1))
        days.add_row(self._bar(task), self._days(task))
        return days


def _most_telling(tasks: list[Task], room: int) -> list[Task]:
    """Those at work, then failures, then the latest; in their own order."""

    def rank(task: Task) -> tuple[bool, bool, int]:
        mark = task.fields.get("mark")
        return task.finished or mark is not None, mark is not _FAILED, -task.id

    return sorted(sorted(tasks, key=rank)[: max(1, room)], key=lambda task: task.id)
