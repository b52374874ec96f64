"""What a study finds, and its plot."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Cell = str | int | float

_COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#7f3c8d", "#8c564b", "#777777", "#222222"),
)


class Line(NamedTuple):
    name: str
    x: ArrayLike
    y: ArrayLike
    dashed: bool = False


class Panel(NamedTuple):
    title: str
    x_title: str
    y_title: str
    lines: list[Line]
    log_x: bool = False
    log_y: bool = False
    y_range: tuple[float, float] | None = None


@dataclass(frozen=True)
class Report:
    title: str
    method: str
    columns: list[str]
    rows: list[list[Cell]]  # the first cell names the row; NaN stands for no estimate
    conclusion: str
    panels: list[Panel]

    def cell(self, row: Cell, column: str) -> Cell:
        return next(cells for cells in self.rows if cells[0] == row)[self.columns.index(column)]

    def plot(self, path: Path) -> None:
        """Write the panels as one HTML page that carries its own script."""
        from plotly.subplots import make_subplots

        titles = [panel.title for panel in self.panels]
        figure = make_subplots(
            cols=len(titles), subplot_titles=titles, shared_yaxes=True, horizontal_spacing=0.03
        )
        colours: dict[str, str] = {}  # a name has one colour and one legend entry across the panels
        for column, panel in enumerate(self.panels, 1):
            place = {"row": 1, "col": column}
            for name, x, y, dashed in panel.lines:
                new = name not in colours
                colour = colours.setdefault(name, _COLOURS[len(colours) % len(_COLOURS)])
                figure.add_scatter(
                    x=np.asarray(x),
                    y=np.asarray(y),
                    name=name,
                    legendgroup=name,
                    showlegend=new,
                    mode="lines",
                    line={"color": colour, "dash": "dash" if dashed else "solid"},
                    **place,
                )
            figure.update_xaxes(title=panel.x_title, **_scale(panel.log_x), **place)
            figure.update_yaxes(range=panel.y_range, **_scale(panel.log_y), **place)
        figure.update_layout(
            yaxis_title=self.panels[0].y_title,
            title={"text": self.title, "subtitle": {"text": self.method}},
            template="plotly_white",
            margin={"t": 130},
            font={"size": 13},
        )
        figure.write_html(path, include_plotlyjs=True, config={"displaylogo": False})


def _scale(log: bool) -> dict[str, str]:
    return {"type": "log", "dtick": "D2", "minorloglabels": "complete"} if log else {"type": "linear"}
