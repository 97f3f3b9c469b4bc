"""A run's progress: bars in a terminal or a notebook, and otherwise a log line now and then."""

from __future__ import annotations

import html
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from data_designer.config.run_config import RunConfig

logger = logging.getLogger("warpline")

_QUICK_TYPES = {"expression", "sampler", "schema_transform", "seed-dataset"}
_MOST_BARS = 12
_NOTEBOOK_INTERVAL = 0.25

Show = Callable[[dict[str, Any]], None]


@contextmanager
def show_progress(config: RunConfig) -> Iterator[Show]:
    """Gives the function that shows each of the engine's progress events."""
    wants_bars = config.display_tui or "display_tui" not in config.model_fields_set
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if wants_bars and hasattr(shell, "kernel"):
        display = _in_notebook()
    elif wants_bars and sys.stderr.isatty():
        display = _in_terminal()
    else:
        display = _in_log(config.progress_interval)
    with display as show:
        yield show


def _bars(event: dict[str, Any]) -> list[tuple[str, int, int, str]]:
    """Each bar's label, how much is done, of how much, and a remark."""
    remarks = [(event["in_flight"], "in flight"), (event["dropped"], "dropped")]
    parts = [f"{count:,} {what}" for count, what in remarks if count] + [event["paid"]]
    bars = [("rows", event["finished"], event["rows"], ", ".join(filter(None, parts)))]
    for name, kind, done, failed in event["columns"]:
        if kind not in _QUICK_TYPES and len(bars) < _MOST_BARS:
            label = "".join(c if c.isprintable() else " " for c in name[:40])
            remark = f"{failed:,} failed" if failed else ""
            bars.append((label, done, max(done, event["rows"]), remark))
    finished, batched = event["batched"]
    return [*bars, ("batched requests", finished, batched, "")] if batched else bars


@contextmanager
def _in_terminal() -> Iterator[Show]:
    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        progress.TextColumn("{task.fields[remark]}"),
        console=Console(file=sys.stderr),
        redirect_stdout=sys.stdout.isatty(),
        auto_refresh=False,
    )

    def show(event: dict[str, Any]) -> None:
        wanted = _bars(event)
        for task in bars.task_ids[len(wanted) :]:
            bars.remove_task(task)
        for index, (label, done, total, remark) in enumerate(wanted):
            if index == len(bars.task_ids):
                bars.add_task(label, remark="")
            bars.update(bars.task_ids[index], completed=done, total=total, remark=remark)
        bars.refresh()

    # Rich makes way for what is written to `sys.stderr`, but a handler has kept the stream itself.
    handlers = [
        handler
        for handler in logging.getLogger().handlers
        if isinstance(handler, logging.StreamHandler) and handler.stream is sys.stderr
    ]
    try:
        with bars:
            for handler in handlers:
                handler.setStream(sys.stderr)
            yield show
    finally:
        for handler in handlers:
            handler.setStream(sys.stderr)


@contextmanager
def _in_notebook() -> Iterator[Show]:
    """Plain HTML, which needs no widget extension and stays in the saved notebook."""
    handle = sys.modules["IPython"].display.DisplayHandle()
    latest: dict[str, Any] | None = None
    shown_at: float | None = None

    def draw(event: dict[str, Any]) -> None:
        rows = "".join(
            f'<tr><td>{html.escape(label)}</td><td><progress value="{done}" max="{total}">'
            f"</progress></td><td>{done:,} of {total:,}</td><td>{remark}</td></tr>"
            for label, done, total, remark in _bars(event)
        )
        bundle = {"text/html": f"<table>{rows}</table>", "text/plain": _line(event)}
        (handle.display if shown_at is None else handle.update)(bundle, raw=True)

    def show(event: dict[str, Any]) -> None:
        nonlocal latest, shown_at
        latest = event
        if shown_at is None or time.monotonic() - shown_at >= _NOTEBOOK_INTERVAL:
            draw(event)
            shown_at = time.monotonic()

    try:
        yield show
    finally:
        if latest is not None:
            draw(latest)


@contextmanager
def _in_log(interval: float) -> Iterator[Show]:
    shown_at = time.monotonic()

    def show(event: dict[str, Any]) -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at >= interval:
            logger.info("%s", _line(event))
            shown_at = time.monotonic()

    yield show


def _line(event: dict[str, Any]) -> str:
    return "; ".join(
        f"{label} {done:,} of {total:,}{remark and f' ({remark})'}"
        for label, done, total, remark in _bars(event)
    )
