// Unpacks Plotly, then draws each <figure> from the JSON inside it.
"use strict";

const FONT = { family: getComputedStyle(document.body).fontFamily, size: 11, color: "#4a5462" };
const AXIS = {
  automargin: true,
  exponentformat: "SI",
  gridcolor: "#eceef1",
  linecolor: "#c9ced6",
  minexponent: 6,
  separatethousands: true,
  ticklabelstandoff: 6,
  ticks: "",
  title: { font: { size: 12 }, standoff: 10 },
  zeroline: false,
};
const TEMPLATE = {
  data: {
    heatmap: [{ hoverongaps: false, xgap: 1, ygap: 1, colorbar: { thickness: 10, outlinewidth: 0 } }],
  },
  layout: {
    annotationdefaults: { showarrow: false, font: { size: 12 } },
    bargap: 0.25,
    barmode: "stack",
    font: FONT,
    hoverlabel: { align: "left", bgcolor: "#fff", bordercolor: "#c9ced6", font: { ...FONT, size: 12, color: "#1c2430" } },
    hovermode: "closest",
    legend: { orientation: "h", traceorder: "normal", x: 0, y: 1, xref: "container", yref: "container", yanchor: "top", font: { size: 12 } },
    margin: { l: 10, r: 10, t: 10, b: 10 },
    xaxis: AXIS,
    yaxis: AXIS,
  },
};
const CONFIG = { displayModeBar: false, responsive: true, showTips: false };

// The page's policy holds the hash of the unpacked text, so nothing else could run in its place.
async function loadPlotly() {
  const packed = atob(document.getElementById("plotly").textContent);
  const bytes = new Uint8Array(packed.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = packed.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const script = document.createElement("script");
  script.textContent = await new Response(stream).text();
  document.head.append(script);
}

// Makes room for a figure, and returns the function that draws it.
function prepare(element) {
  const charts = JSON.parse(element.querySelector("script").textContent);
  const buttons = [...element.querySelectorAll("button")];
  const plot = element.querySelector(".plot");
  function show(chosen) {
    const [label, note, { data, layout }] = charts[chosen];
    buttons.forEach((button, i) => button.setAttribute("aria-pressed", i === chosen));
    element.setAttribute("aria-label", label);
    element.querySelector("figcaption").textContent = note;
    // Sized by its element, so that it shrinks with the window.
    const { width, height, ...rest } = layout;
    Object.assign(plot.style, { height: `${height}px`, maxWidth: width ? `${width}px` : "" });
    return () => Plotly.newPlot(plot, data, { ...rest, template: TEMPLATE }, CONFIG);
  }
  buttons.forEach((button, i) => button.addEventListener("click", () => show(i)()));
  element.hidden = false;
  return show(0);
}

async function drawAll() {
  const drawers = [...document.querySelectorAll("figure")].map(prepare);
  document.getElementById("no-charts").remove();
  await loadPlotly();
  for (const draw of drawers) {
    await draw();
    await new Promise((resolve) => setTimeout(resolve)); // lets the page paint and scroll
  }
  document.body.classList.add("drawn");
}

drawAll();
