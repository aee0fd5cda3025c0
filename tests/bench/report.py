"""The table of figures beside their baselines and targets, made from the results file."""

import json
import statistics
from typing import NamedTuple

from tests.bench.live import report as live_report
from tests.bench.live.rows import ROWS as LIVE_ROWS
from tests.bench.meters import duration
from tests.bench.real_proxies import ROUTERS
from tests.support.sandbox.namespace import REPOSITORY

PAGE = REPOSITORY / "docs" / "performance.md"


class Line(NamedTuple):
    work: str
    fleetgate: str
    baseline: str = ""
    target: str = ""
    met: bool | None = None


def load(file):
    return json.loads(file.read_text()) if file.exists() else {}


def tables(results):
    """By the mark that each has in the page. One that has no figure is left out."""
    live = {name: each for name, each in results.items() if name in LIVE_ROWS}
    others = {name: each for name, each in results.items() if name not in live}
    live_lines = live_report.lines({name: each["figures"] for name, each in live.items()})
    parts = {
        "table": (("Row", "Work", "Fleetgate", "Baseline", "Target", "Met"), _lines(others), others),
        "live table": (live_report.HEADINGS, live_lines, live),
    }
    return {mark: _table(*part) for mark, part in parts.items() if part[-1]}


def _lines(results):
    for name, lines_of in LINES.items():
        lines = lines_of(results[name]["figures"]) if name in results else [Line("", "not measured")]
        for number, line in enumerate(lines):
            yield ("" if number else f"`{name}`", *line)


def _table(headings, lines, results):
    rows = [headings, ("---",) * len(headings)]
    rows += [(*cells, {True: "yes", False: "**no**", None: ""}[met]) for *cells, met in lines]
    text = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    runs = [result["run"] for result in results.values()]
    machines = "; ".join(sorted({run["machine"] for run in runs}))
    loads = [run["load"] for run in runs]
    shrunk = " Some sizes were shrunk, so the targets do not apply." * any(run["scale"] != 1 for run in runs)
    return (
        f"{text}\n\nOn {machines}. Load average as rows began: {min(loads):.1f} to {max(loads):.1f}.{shrunk}"
    )


def publish(results):
    for mark, text in tables(results).items():
        before, opening, rest = PAGE.read_text().partition(f"<!-- {mark} -->\n")
        PAGE.write_text(f"{before}{opening}{text}\n{rest[rest.index(f'<!-- /{mark} -->') :]}")
        if mark == "table":
            from tests.bench import plot  # Slow to import.

            plot.draw(results, PAGE.with_suffix(".png"))


def by_size(figures):
    return {int(size): each for size, each in figures.items()}


def _within(work, ours, bare, times):
    return Line(
        work, f"{duration(ours)} ({ours / bare:.2f}x)", duration(bare), f"{times}x", ours <= times * bare
    )


def _change(figures):
    for kind, what in (("HTTPRoute", "route"), ("EndpointSlice", "endpoint")):
        ours, bare = figures[kind]["fleetgate"], figures[kind]["bare"]
        work = f"One {what} change among {figures['routes']:,} routes, until a proxy has the bytes: median"
        yield _within(work, ours["median"], bare["median"], 2)
        yield _within("The same: p99, against the baseline's median", ours["p99"], bare["median"], 5)


def _served(figures):
    for router in ROUTERS:
        for kind, what in (("HTTPRoute", "route"), ("EndpointSlice", "endpoint")):
            ours, bare = figures[router][kind]["fleetgate"], figures[router][kind]["bare"]
            work = f"One {what} change among {figures['routes']:,}, until a real Kong serves it: `{router}`"
            yield _within(work, ours["median"], bare["median"], 1.15)


def _translation(figures):
    (few, small), *_, (many, large) = by_size(figures).items()
    for kind, what in (("HTTPRoute", "a route"), ("EndpointSlice", "an endpoint")):
        work = f"CPU to translate {what} change among {many:,} routes (in process)"
        ratio = large[kind] / small[kind]
        ours, bare = f"{duration(large[kind])} ({ratio:.2f}x)", f"{duration(small[kind])} at {few:,}"
        yield Line(work, ours, bare, "flat (1.25x)", ratio <= 1.25)
    ours, bare = f"{large['calls']:,}", f"{small['calls']:,} at {few:,}"
    yield Line(
        "Function calls for one of each", ours, bare, "flat (1.05x)", large["calls"] <= 1.05 * small["calls"]
    )
    work = f"CPU to assemble and hash its {large['bytes'] / 1e6:.0f} MB"
    yield Line(
        work, duration(large["join_and_hash"]), f"{duration(small['join_and_hash'])} at {few:,}", "may grow"
    )
    yield Line(
        "A full garbage collection",
        duration(large["collection"]),
        f"{duration(small['collection'])} at {few:,}",
    )


def _cold_start(figures):
    work = f"Process start to the first push, {figures['routes']:,} routes"
    seconds = figures["seconds"]
    yield _within(work, seconds, figures["bare_seconds"], 3)
    yield Line("The same", duration(seconds), "", "8 s", seconds <= 8)


def _large_start(figures):
    *smaller, (many, large) = by_size(figures).items()
    for routes, each in smaller:
        yield Line(
            f"The same at {routes:,} routes", duration(each["seconds"]), duration(each["bare_seconds"])
        )
    yield _within(f"The same at {many:,} routes", large["seconds"], large["bare_seconds"], 3)
    yield Line("Fleetgate's own CPU in that", duration(large["cpu_seconds"]))
    yield Line("Peak memory", f"{large['peak_mib']:,.0f} MiB", f"{large['bare_mib']:,.0f} MiB")


def _fleet(figures):
    (_, one), *_, (count, all_) = by_size(figures["sizes"]).items()
    bare, extra = all_["bare"], all_["peak_mib"] - one["peak_mib"]
    work = f"One change to {count:,} proxies, {figures['bytes'] / 1e6:.1f} MB each"
    yield _within(work, all_["change"]["median"], bare["change"]["median"], 2)
    yield Line("CPU for that", duration(all_["change_cpu"]["median"]), duration(bare["change_cpu"]["median"]))
    yield Line(f"Growing the fleet to {count:,}, until all are synced", duration(all_["join_seconds"]))
    idle = all_["idle_cpu"]
    yield Line(f"Idle with {count:,} proxies", f"{idle:.0f}% of a core", "", "35%", idle <= 35)
    bare_extra = f"{bare['peak_mib'] - one['bare']['peak_mib']:.0f} MiB"
    yield Line("Peak memory for them, beyond one", f"{extra:.0f} MiB", bare_extra, "80 MiB", extra <= 80)


def _fleet_memory(figures):
    (_, one), (count, all_) = by_size(figures["peak_mib"]).items()
    work = f"The same at {figures['routes']:,} routes, for {count:,} proxies"
    yield Line(work, f"{all_ - one:.0f} MiB", "", "80 MiB", all_ - one <= 80)


def _new_proxy(figures):
    work = f"A new proxy, from its endpoint to the push, {figures['routes']:,} routes"
    yield _within(work, figures["fleetgate"]["median"], figures["bare"]["median"], 2)


def _churn(figures):
    cpu, probe, peak, growth = (figures[name] for name in ("cpu", "probe", "peak_mib", "growth_mib"))
    work = f"20 changes a second among {figures['routes']:,} routes, for {figures['seconds']} s"
    yield Line(work, f"{cpu:.0f}% of a core", f"{figures['bare_cpu']:.0f}%", "30%", cpu <= 30)
    delay = figures["delay"]
    yield Line(
        "A change among them, until the proxy has it",
        f"{duration(delay['median'])}; at worst {duration(delay['worst'])}",
    )
    failed, gap = figures["failed_renewals"], figures["longest_renewal_gap"]
    yield Line(
        "Failed Lease renewals", f"{failed:.0f}; at most {duration(gap)} apart", "", "none", not failed
    )
    yield Line(
        f"Slowest of {probe['samples']:,} probes",
        duration(probe["worst"]),
        "",
        "100 ms",
        probe["worst"] <= 0.1,
    )
    yield Line("Peak memory, start included", f"{peak:.0f} MiB", "", "280 MiB", peak <= 280)
    yield Line("Growth in memory while the history fills", f"{figures['filling_mib']:+.1f} MiB")
    a_minute = growth * 60 / figures["period"]
    yield Line("Growth after that", f"{a_minute:+.2f} MiB a minute")


def _attach(figures):
    routes, writes = figures["routes"], figures["writes"]
    work, limit = f"Status writes for attaching {routes:,} routes", round(1.1 * routes)
    yield Line(
        work, f"{writes:,} in {duration(figures['seconds'])}", f"{routes:,}", f"{limit:,}", writes <= limit
    )


def _sharing(figures):
    loading = f"Real Kong loading {figures['routes']:,} routes on {figures['backends']} backends"
    for router in ROUTERS:
        apart = figures[router]["apart"]["median"]
        for name, work in (
            ("combined", f"{loading}, combined: `{router}`"),
            ("default", "The same, by default"),
        ):
            seconds = figures[router][name]["median"]
            target = ("2x faster", apart >= 2 * seconds) if name == "combined" else ()
            yield Line(work, f"{duration(seconds)} ({apart / seconds:.2f}x faster)", duration(apart), *target)


def _throughput(figures):
    def rates(pairs):
        return [statistics.geometric_mean(side) for side in zip(*pairs, strict=True)]

    gateways = {"plain": "", "watched": ", where the plugin checks each for 421"}
    for name, where in gateways.items():
        pairs = [each[name] for router in ROUTERS for each in figures[router]]
        bare, ours = rates(pairs)
        error = statistics.stdev(live / stock for stock, live in pairs) / len(pairs) ** 0.5
        work = f"Requests a second to a route that uses none of the plugin's features{where}"
        told = f"{ours:,.0f} ({ours / bare:.3f}x ± {2 * error:.3f}; {len(pairs)} pairs)"
        yield Line(work, told, f"{bare:,.0f}", "0.97x", ours / bare >= 0.97)
    features = {
        "backends": "backends that differ",
        "timeout": "`timeouts.request`",
        "retry": "`retry.codes`",
        "mirror": "a mirror",
    }
    for name, feature in features.items():
        bare, ours = rates([figures[router][0][name] for router in ROUTERS])
        yield Line(f"To a route with {feature}", f"{ours:,.0f} ({ours / bare:.2f}x)", f"{bare:,.0f}")


def _traffic(proxy):
    def lines(figures):
        ours, bare = (
            f"{each['failed']:,} of {each['samples']:,} failed; slowest {duration(each['worst'])}"
            for each in (figures["churning"], figures["quiet"])
        )
        routes, pushes = figures["routes"], figures["pushes"]
        work = f"Requests through real {proxy}, {routes:,} routes, during {pushes:.0f} pushes"
        yield Line(work, ours, bare, "none fails", not figures["churning"]["failed"])

    return lines


def _failover(figures):
    for signal in ("sigterm", "sigkill"):
        yield Line(
            f"No leader after {signal.upper()}, at worst", duration(figures[f"{signal}_worst_seconds"])
        )


def _secrets(figures):
    work = f"Peak memory for {figures['unrelated_secrets']:,} unrelated Secrets of 500 kB"
    yield Line(work, f"{figures['extra_peak_megabytes']:+.1f} MB")
    work = f"Start-up time for {figures['wanted_secrets']:,} consumers with a Secret each"
    yield Line(work, f"{figures['extra_start_seconds']:+.1f} s")


LINES = {
    "change": _change,
    "kong-1000": _served,
    "kong-5000": _served,
    "translation": _translation,
    "cold-start": _cold_start,
    "large-start": _large_start,
    "fleet": _fleet,
    "fleet-memory": _fleet_memory,
    "new-proxy": _new_proxy,
    "churn": _churn,
    "attach": _attach,
    "kong-sharing": _sharing,
    "kong-throughput": _throughput,
    "kong-traffic": _traffic("Kong"),
    "caddy-traffic": _traffic("Caddy"),
    "failover": _failover,
    "secrets": _secrets,
}
