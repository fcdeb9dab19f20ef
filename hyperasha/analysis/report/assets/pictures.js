// A panel is drawn when it nears the screen, so that a hundred parameters cost no more to open than five.

function draw(box) {
  if (box.data) return;
  const { traces, xaxis, yaxis, shapes } = data.panels[box.dataset.picture][box.dataset.index];
  const layout = { ...data.layout, xaxis, yaxis, shapes, showlegend: false, margin: { t: 8, r: 10, b: 24, l: 44 } };
  // An image is the only thing that leaves the page: plotly's other buttons include links and uploads.
  const config = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "autoScale2d", "resetScale2d"]] };
  Plotly.newPlot(box, traces, structuredClone(layout), config);
}

const boxes = document.querySelectorAll(".panel");
const watcher = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && setTimeout(draw, 0, entry.target)),
  { rootMargin: "400px" },
);
boxes.forEach((box) => watcher.observe(box));
addEventListener("beforeprint", () => boxes.forEach(draw));
