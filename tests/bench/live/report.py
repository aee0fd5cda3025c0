"""The table of the live rows. A line draws on several of them, and shows what has been measured."""

from tests.bench.live.rows import GUARDED, PLAIN
from tests.bench.meters import duration
from tests.bench.real_proxies import ROUTERS

HEADINGS = ("Router", "Work", "With the plugin", "Whole load", "KIC", "Target", "Met")
WORK = {
    "endpoint": "An endpoint change",
    "route": "A new route",
    "guarded_route": "A new guarded route",
    "plugin_edit": "A plugin edit",
    "key": "A new key",
    "certificate": "A new certificate",
}
LEVEL_WITHIN = 0.05


def lines(figures):
    for router in ROUTERS:
        suffix = f"-{router}"
        own = {name.removesuffix(suffix): each for name, each in figures.items() if name.endswith(suffix)}
        churn = [*_churn(own.get("live-churn")), *_churn(own.get("live-churn-apart"), ", with Kong apart")]
        for number, line in enumerate(
            [*_changes(own), *_scale(own), *churn, *_turnover(own.get("live-turnover"))]
        ):
            yield ("" if number else f"`{router}`", *line)
    if idle := figures.get("live-idle"):
        work = f"Fleetgate's CPU for {idle['proxies']:,} idle proxies"
        yield ("Simulated", work, f"{idle['cpu']:.1f}% of a core", "", "", "under 5%", idle["cpu"] < 5)
        joining = f"{idle['joining_cpu']:.1f}% of a core"
        yield ("", "The same in the minute after they join, with its handshakes", joining, "", "", "", None)


def _changes(own):
    for name, kinds, times in (("5000", PLAIN, 100), ("plugins", GUARDED, 20)):
        if not (row := own.get(f"live-{name}")):
            continue
        live, whole, kic = row["live"], row["whole"], own.get(f"live-kic-{name}", {}).get("kic", {})
        among = f" among {row['routes']:,} routes" + f" and {row['routes'] // 2:,} plugins" * (
            kinds is GUARDED
        )
        for kind in kinds:
            # Without the plugin a guarded route takes two loads, and the target is against one.
            load = whole["plugin_edit" if kind == "guarded_route" else kind]["median"]
            ratio = load / live[kind]["median"]
            yield (
                WORK[kind] + among * (kind == kinds[0]),
                f"{duration(live[kind]['median'])} ({ratio:.0f}x); at worst {duration(live[kind]['worst'])}",
                duration(whole[kind]["median"]) + " (two loads)" * (kind == "guarded_route"),
                duration(kic[kind]["median"]) if kic else "",
                f"{times}x faster",
                ratio >= times and not live["whole_pushes"],
            )
        if kinds is PLAIN:
            cpu = (duration(each["route"]["kong_cpu"]) for each in (live, whole))
            yield ("Kong's CPU for a new route", *cpu, "", "", None)
            peaks = (f"{each['peak_mib']:,.0f} MiB" if each else "" for each in (live, whole, kic))
            yield ("Kong's workers at their peak", *peaks, "", None)
            losses = (_losses(each["redeploy"]) if each else "" for each in (live, whole, kic))
            yield (
                "Failed requests as a one-pod app is redeployed",
                *losses,
                "none",
                not live["redeploy"]["failed"],
            )


def _losses(redeploy):
    return f"{redeploy['failed']:,} of {redeploy['requests']:,}"


def _scale(own):
    small, large = own.get("live-1000"), own.get("live-20000")
    for kind in PLAIN if small and large else ():
        work = f"{WORK[kind]} among {large['routes']:,} routes, against {small['routes']:,}"
        ours, ratio = _growth(small["live"][kind], large["live"][kind])
        yield (work, ours, "", "", "2x", ratio <= 2)
        ours, _ = _growth(small["asked_first"][kind], large["asked_first"][kind])
        yield ("The same, where Kong has seen the request before", ours, "", "", "", None)


def _growth(small, large):
    few, many = small["median"], large["median"]
    return f"{duration(many)} against {duration(few)} ({many / few:.2f}x)", many / few


def _churn(row, where=""):
    if not row:
        return
    resting, churning = row["resting"]["p99"], row["churning"]["p99"]
    work = f"Other routes' p99 during {row['seconds']} s of 20 changes a second{where}"
    ours = f"{duration(churning)} against {duration(resting)} at rest ({churning / resting:.2f}x)"
    since_due = row["churning"]["p99_since_due"] / row["resting"]["p99_since_due"]
    ours += f"; {since_due:.2f}x from when each was due"
    yield (work, ours, "", "", "2x", max(churning / resting, since_due) <= 2)
    failed = f"{row['churning']['failed']:,} of {row['churning']['samples']:,}"
    pushes = f"{row['deltas']:,.0f} deltas and {row['whole_pushes']:,.0f} whole pushes"
    yield (f"Failed requests in that, over {pushes}", failed, "", "", "none", not row["churning"]["failed"])
    yield _memory(row, "Kong's workers in each fifth of it")


def _turnover(row):
    if row:
        work = f"Kong's workers in each fifth of {row['seconds']} s, as {row['apps']:,} apps come and go"
        yield _memory(
            row, f"{work} beside {row['routes']:,} routes, with {row['whole_pushes']:,.0f} whole pushes"
        )


def _memory(row, work):
    fifths = row["mib_by_fifth"]
    ours = ", ".join(f"{each:,.0f}" for each in fifths) + " MiB"
    is_level = fifths[4] <= (1 + LEVEL_WITHIN) * fifths[2]
    return work, ours, "", "", f"last within {LEVEL_WITHIN:.0%} of third", is_level
