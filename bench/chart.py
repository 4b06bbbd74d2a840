"""Draws each shape's CPU time against its size, beside the line that linear growth would follow."""

from html import escape

from contests import ShapeResult

COLUMNS = 4
PANEL_WIDTH, PANEL_HEIGHT = 220, 170
LEFT, TOP, PLOT_WIDTH, PLOT_HEIGHT = 56, 34, 140, 100
LEGEND_HEIGHT = 30

STYLE = """<style>
text { font: 11px sans-serif; fill: #444 }
.name { font-weight: bold; fill: #111 }
.axis, .linear, .measured { fill: none; stroke: #999 }
.linear { stroke-dasharray: 4 3 }
.measured { stroke: #1565c0; stroke-width: 2 }
circle { fill: #1565c0 }
</style>"""
LEGEND = (
    "CPU seconds against size. The dashed line is linear growth from the smallest size; "
    "a curve below it grows more slowly."
)


def growth_chart(shapes: list[ShapeResult]) -> str:
    rows = -(-len(shapes) // COLUMNS)
    width, height = COLUMNS * PANEL_WIDTH, LEGEND_HEIGHT + rows * PANEL_HEIGHT
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img">',
        f"<title>{LEGEND}</title>",
        STYLE,
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<text x="12" y="20">{LEGEND}</text>',
    ]
    for index, shape in enumerate(shapes):
        row, column = divmod(index, COLUMNS)
        x, y = column * PANEL_WIDTH + LEFT, LEGEND_HEIGHT + row * PANEL_HEIGHT + TOP
        parts += [f'<g transform="translate({x} {y})">', *panel(shape), "</g>"]
    return "\n".join([*parts, "</svg>", ""])


def panel(shape: ShapeResult) -> list[str]:
    points = [(size, sample.cpu) for size, sample in shape.by_size.items()]
    (smallest, first_cpu), (largest, last_cpu) = points[0], points[-1]
    linear_cpu = first_cpu * largest / smallest
    top = max(linear_cpu, *(cpu for _, cpu in points)) or 1

    def place(size: int, cpu: float) -> tuple[float, float]:
        return round(size / largest * PLOT_WIDTH, 1), round((1 - cpu / top) * PLOT_HEIGHT, 1)

    def line(style: str, corners: list[tuple[float, float]]) -> str:
        return f'<polyline class="{style}" points="{" ".join(f"{x},{y}" for x, y in corners)}"/>'

    measured = [place(*point) for point in points]
    label_y = PLOT_HEIGHT + 15
    return [
        f'<text class="name" y="-12">{escape(shape.workload.name)}</text>',
        line("axis", [(0, 0), (0, PLOT_HEIGHT), (PLOT_WIDTH, PLOT_HEIGHT)]),
        line("linear", [place(0, 0), place(largest, linear_cpu)]),
        line("measured", measured),
        *(f'<circle cx="{x}" cy="{y}" r="3"/>' for x, y in measured),
        f'<text x="-6" y="{measured[-1][1] + 4:.1f}" text-anchor="end">{last_cpu:.3g} s</text>',
        f'<text y="{label_y}" text-anchor="middle">0</text>',
        f'<text x="{PLOT_WIDTH}" y="{label_y}" text-anchor="middle">{largest:,}</text>',
    ]
