"""Finished charts, as a page takes them. Nothing here needs matplotlib."""

import base64
from dataclasses import dataclass, field

LEAST_POINTS = 3
"""With fewer, a chart says no more than the table that has them."""


@dataclass(frozen=True)
class Panel:
    """One pair of axes. A page lays panels out by its width, so each must be readable alone on a phone."""

    title: str
    png: bytes
    width: int
    height: int
    is_sparse: bool = False
    """Whether it has too few points to show on a page. Its chart's file still has it."""

    @property
    def uri(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.png).decode()}"


@dataclass(frozen=True)
class Chart:
    """It becomes charts/NAME.png, with its panels side by side."""

    name: str
    title: str
    caption: str
    panels: list[Panel] = field(default_factory=list)
    on_page: bool = True
    """False where the page already shows its panels under another chart."""

    @property
    def page_panels(self) -> list[Panel]:
        return [panel for panel in self.panels if self.on_page and not panel.is_sparse]

    @property
    def path(self) -> str:
        return f"charts/{self.name}.png"
