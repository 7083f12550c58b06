const [symbols, books] = ["symbol", "book"].map((id) => document.getElementById(id));
const dollars = (_, value) => (value == null ? "" : `${value < 0 ? "-" : ""}$${Math.abs(value).toLocaleString("en-US")}`);
const stepped = uPlot.paths.stepped({ align: 1 });
const plots = [];

function moment(x, dated = data.days.length > 1) {
  const day = data.days.findLast((each) => each.start <= x) ?? data.days[0];
  const minute = Math.floor(570 + x - day.start);
  const clock = [Math.floor(minute / 60), minute % 60].map((part) => String(part).padStart(2, "0")).join(":");
  return dated ? `${day.day.slice(5)} ${clock}` : clock;
}

// `top` places a mark, or leaves it out. Marks of one kind that fall on one spot become one, with all their words.
function drawMarks(plot, top) {
  const { min, max } = plot.scales.x;
  const book = data.books[books.value].name;
  const placed = new Map();
  plot.over.querySelectorAll(".mark").forEach((each) => each.remove());
  for (const mark of data.marks) {
    const y = mark.x >= min && mark.x <= max && (!book || mark.book === book) ? top(mark) : null;
    if (y === null) continue;
    const x = plot.valToPos(mark.x, "x");
    const spot = `${mark.kind} ${Math.round(x / 2)} ${Math.round(y / 4)}`;
    if (!placed.has(spot)) {
      const dot = placed.set(spot, plot.over.appendChild(document.createElement("i"))).get(spot);
      dot.className = `mark ${mark.kind}`;
      Object.assign(dot.style, { left: `${x}px`, top: `${y}px` });
    }
    const dot = placed.get(spot);
    if (dot.title.length < 1000) dot.title += (dot.title && "\n") + mark.text;
  }
}

function zoomTogether(plot, scale) {
  const { min, max } = plot.scales.x;
  for (const other of scale === "x" ? plots : []) {
    if (other.scales.x.min !== min || other.scales.x.max !== max) other.setScale("x", { min, max });
  }
}

function timeChart(id, height, series, lines, { top, ...options } = {}) {
  const plot = chart(
    document.getElementById(id),
    height,
    {
      x: { values: (_, ticks) => ticks.map((each) => moment(each)), incrs: [1, 5, 15, 30, 60, 120, 425, 850, 2125, 8500, 25500, 106250] },
      y: { values: (_, ticks) => ticks.map((each) => dollars(_, each)) },
      series: [{ label: "time", value: (_, x) => (x == null ? "" : moment(x)) }, ...series.map((each) => ({ value: dollars, width: 1.5, points: { show: false }, ...each }))],
      cursor: { sync: { key: "time" }, y: false },
      hooks: { draw: [(drawn) => top && drawMarks(drawn, (mark) => top(drawn, mark))], setScale: [zoomTogether] },
      ...options,
    },
    [data.x, ...lines],
  );
  plots.push(plot);
}

function onPrice(plot, mark) {
  if (mark.kind === "wake" || mark.kind === "escalation") return plot.over.clientHeight - 8;
  if (mark.symbol !== symbols.value) return null;
  const spot = plot.data[1][plot.valToIdx(mark.x)];
  return spot == null ? 8 : plot.valToPos(spot, "y");
}

function draw() {
  plots.splice(0).forEach((each) => each.destroy());
  const book = data.books[books.value];
  timeChart("price", 280, [{ label: "spot", stroke: colour("line") }], [data.prices[symbols.value]], { top: onPrice });
  timeChart("pnl", 150, [{ label: "P&L", stroke: colour("ink") }], [book.pnl]);
  timeChart(
    "risk",
    130,
    [
      { label: "lost or at risk", stroke: colour("amber"), fill: "#e8b04e33", paths: stepped },
      { label: "envelope", stroke: colour("loss"), dash: [5, 4], paths: stepped },
    ],
    [book.risk, book.envelope],
    { scales: { y: { range: (_, low, high) => [0, 1.1 * high] } } },
  );
  const tiers = [...new Set(data.seats.map(([, tier]) => tier))];
  if (!tiers.length) return;
  timeChart("tiers", 50 + 26 * tiers.length, [{}], [data.x.map(() => null)], {
    legend: { show: false },
    scales: { y: { range: [-0.5, tiers.length - 0.5] } },
    y: { splits: () => [...tiers.keys()], values: () => tiers },
    top: (plot, mark) => (mark.tier ? plot.valToPos(Math.max(0, tiers.indexOf(mark.tier)), "y") : null),
  });
}

Object.keys(data.prices).forEach((symbol) => symbols.add(new Option(symbol, symbol)));
data.books.forEach((book, index) => books.add(new Option(book.name ?? "all", index)));
symbols.onchange = books.onchange = draw;
if (data.days.length) draw();
