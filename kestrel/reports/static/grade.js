const inR = (_, value) => (value == null ? "" : `${value > 0 ? "+" : ""}${value.toFixed(2)}R`);

function summed(days) {
  let total = 0;
  return [0, ...days.map((each) => (total += each))];
}

document.querySelectorAll(".curve").forEach((holder, index) => {
  const { days, daily, nulls } = data[index];
  const own = summed(daily);
  const curves = nulls.map(summed);
  const ranked = own.map((_, day) => curves.map((each) => each[day]).sort((a, b) => a - b));
  const spread = curves.length ? [1, 0.5, 0].map((rank) => ranked.map((each) => each[Math.round(rank * (each.length - 1))])) : [];
  const name = (_, day) => days[day - 1] ?? "";
  const grey = { stroke: colour("dim"), value: inR, points: { show: false } };
  chart(
    holder,
    240,
    {
      x: { values: (_, ticks) => ticks.map((each) => name(_, each)), incrs: [1, 2, 5, 10, 20, 50, 100, 250, 1000] },
      y: { values: (_, ticks) => ticks.map((each) => inR(_, each)) },
      series: [
        { label: "after", value: name },
        { label: "subject", stroke: colour("line"), width: 2.5, value: inR },
        ...[
          { ...grey, label: `best of ${curves.length} nulls`, width: 0.5 },
          { ...grey, label: "median", dash: [5, 4] },
          { ...grey, label: "worst", width: 0.5 },
        ].slice(0, spread.length),
      ],
      bands: spread.length ? [{ series: [2, 4], fill: "#8882" }] : [],
    },
    [[...own.keys()], own, ...spread],
  );
});
