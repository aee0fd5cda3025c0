"""Cost against routes and against proxies."""

from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from tests.bench.report import by_size

OURS = {"color": "#1f6feb", "marker": "o"}
OURS_TOO = {"color": "#d1780a", "marker": "s"}
BARE = {"color": "#777777", "marker": "o", "linestyle": "--", "markerfacecolor": "white"}


def draw(results, file):
    change = by_size(results["translation"]["figures"])
    start = by_size(results["large-start"]["figures"])
    fleet = by_size(results["fleet"]["figures"]["sizes"])
    figure = Figure(figsize=(12, 6.6), layout="constrained")
    panels = iter(figure.subplots(2, 3).flat)

    def panel(title, unit, across, sizes, *curves):
        axes = next(panels)
        for label, style, value_of in curves:
            axes.plot(list(sizes), [value_of(each) for each in sizes.values()], label=label, **style)
        axes.set(title=title, xlabel=across, ylabel=unit, xlim=(0, None), ylim=(0, axes.get_ylim()[1] * 1.05))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.legend(frameon=False)

    panel(
        "One change (in process)",
        "ms of CPU",
        "routes",
        change,
        ("Translating a route", OURS, lambda each: 1000 * each["HTTPRoute"]),
        ("Joining and hashing", OURS_TOO, lambda each: 1000 * each["join_and_hash"]),
    )
    panel(
        "Start to first push",
        "seconds",
        "routes",
        start,
        ("Fleetgate", OURS, lambda each: each["seconds"]),
        ("Listing and parsing", BARE, lambda each: each["bare_seconds"]),
    )
    panel(
        "Peak memory at first push",
        "MiB",
        "routes",
        start,
        ("Fleetgate", OURS, lambda each: each["peak_mib"]),
        ("Listing and parsing", BARE, lambda each: each["bare_mib"]),
    )
    panel(
        "One change to every proxy",
        "seconds",
        "proxies",
        fleet,
        ("Fleetgate", OURS, lambda each: each["change"]["median"]),
        ("Bare loop", BARE, lambda each: each["bare"]["change"]["median"]),
    )
    panel("Idle", "% of a core", "proxies", fleet, ("Fleetgate", OURS, lambda each: each["idle_cpu"]))
    panel(
        "Peak memory",
        "MiB",
        "proxies",
        fleet,
        ("Fleetgate", OURS, lambda each: each["peak_mib"]),
        ("Bare loop", BARE, lambda each: each["bare"]["peak_mib"]),
    )
    figure.savefig(file, dpi=100, metadata={"Software": None})
