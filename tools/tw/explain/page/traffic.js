// The simulator's access report.

const kSectorBytes = 32;

function trafficView({ traffic }) {
  if (traffic.fault) return h("div", { class: "prose" }, paragraph("The simulator stopped:"), fault(traffic.fault));
  function section(title, space, help, headings, cellsOf) {
    const rows = traffic.rows.filter((row) => row.kind.startsWith(space)).map((row) => {
      const [count, verdict, isBad] = cellsOf(row);
      const cells = [placeText(row.place), row.kind, row.vectorBytes ? `${row.vectorBytes} B` : "bulk",
        number(row.requests), number(row.bytes), number(count)];
      return h("tr", { "data-place": placeKey(row.place) }, cells.map((cell) => h("td", {}, cell)),
        h("td", { class: isBad ? "bad" : undefined }, verdict));
    });
    return [h("h2", {}, title), faint(rows.length ? help : "No access."),
      rows.length > 0 && table(["line", "access", "vector", "requests", "bytes asked", ...headings], rows)];
  }
  return h("div", { class: "prose" },
    faint("Counted by the simulator over the whole grid. A request is one instruction of one warp."),
    section("Coalescing", "global",
      "Memory moves in sectors of 32 bytes. Below 100%, part of what moves is wasted; above it, threads ask for " +
        "the same bytes, or a bulk copy's box passes an edge.",
      ["sectors", "asked/moved"], ({ bytes, sectors }) => {
        const percent = Math.round((100 * bytes) / (sectors * kSectorBytes));
        return [sectors, sectors ? `${percent}%` : "", percent < 75];
      }),
    section("Bank conflicts", "shared",
      "A wavefront is one pass through the 32 banks. Conflicts are the passes beyond the fewest that such requests can take.",
      ["wavefronts", "conflicts"], ({ wavefronts, bankConflicts }) => [wavefronts, number(bankConflicts), bankConflicts > 0]));
}

