"use strict";
const data = JSON.parse(document.getElementById("data").textContent);

// A canvas cannot read the page's variables, so a probe resolves them.
function colour(name) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(--${name})`;
  const found = getComputedStyle(probe).color;
  probe.remove();
  return found;
}

function chart(holder, height, options, lines) {
  const axis = { stroke: colour("dim"), grid: { stroke: colour("rule"), width: 1 }, ticks: { show: false } };
  const plot = new uPlot(
    {
      ...options,
      width: holder.clientWidth,
      height,
      scales: { x: { time: false }, ...options.scales },
      axes: [{ ...axis, size: 28, space: 90, ...options.x }, { ...axis, size: 72, ...options.y }],
    },
    lines,
    holder,
  );
  addEventListener("resize", () => plot.setSize({ width: holder.clientWidth, height }));
  return plot;
}
