"use strict";

const CONFIG = { displayModeBar: false, scrollZoom: false, showTips: false };
const viewsBySection = JSON.parse(document.getElementById("charts").textContent);
const hasDepth = (chart) => chart.flat.length > 0;
const webgl =
  viewsBySection.flat(2).some(hasDepth) && Boolean(document.createElement("canvas").getContext("webgl"));
let printing = false;

function download(plot, chart) {
  const { data, layout } = structuredClone(chart);
  Object.assign(layout, structuredClone(chart.alone));
  if (layout.scene) layout.scene.camera = plot.layout.scene.camera;
  const size = { width: Math.max(plot.clientWidth, 640), height: layout.height };
  return Plotly.downloadImage({ data, layout }, { format: "svg", filename: chart.name, ...size });
}

function draw(figure, chart) {
  const plot = figure.querySelector(".plot");
  const { data, layout } = structuredClone(chart);
  layout.width = plot.clientWidth;
  if (layout.scene && layout.width < 600) {
    layout.height = 360;
    for (const key of "xyz") layout.scene.camera.eye[key] *= 1.35;
  }
  plot.style.height = `${layout.height}px`;
  plot.style.setProperty("--ratio", layout.width / layout.height);
  figure.querySelector("span").textContent = chart.title;
  figure.querySelector("button").onclick = () => download(plot, chart);
  const drawn = Plotly.react(plot, data, layout, CONFIG);
  for (const svg of plot.querySelectorAll(".main-svg")) svg.setAttribute("viewBox", `0 0 ${layout.width} ${layout.height}`);
  return drawn;
}

// A section reuses its figures for each view, so it never holds more than one of the browser's few WebGL contexts.
async function show(section, views) {
  const grid = section.querySelector(".charts");
  const flat = !webgl || printing || section.querySelector(".flat input").checked;
  const view = views[section.querySelector("select")?.selectedIndex ?? 0];
  const charts = view.flatMap((chart) => (flat && hasDepth(chart) ? chart.flat : [chart]));
  while (grid.children.length < charts.length) grid.append(document.getElementById("figure").content.cloneNode(true));
  [...grid.children].forEach((figure, number) => {
    const crowded = Boolean(charts[number]?.layout.meta?.wide);
    figure.hidden = number >= charts.length;
    figure.classList.toggle("wide", charts.length === 1 || crowded);
    figure.classList.toggle("crowded", crowded);
  });
  return Promise.all(charts.map((chart, number) => draw(grid.children[number], chart)));
}

const sections = [...document.querySelectorAll("section.evidence")]
  .map((section, number) => ({ section, views: viewsBySection[number] }))
  .filter(({ views }) => views.length);
const deep = sections.filter(({ views }) => views.flat().some(hasDepth));

async function showAll() {
  for (const { section, views } of sections) {
    await show(section, views).catch(reportError);
    await new Promise((resolve) => setTimeout(resolve));
  }
  document.body.dataset.drawn = "true";
}

for (const { section, views } of sections) section.addEventListener("change", () => show(section, views));
for (const { section } of deep) {
  section.querySelector(".flat").hidden = !webgl;
  // On a phone a 3D chart loses its axis titles, and takes the swipe that should scroll the page.
  section.querySelector(".flat input").checked = innerWidth < 600;
}
for (const name of ["beforeprint", "afterprint"]) {
  addEventListener(name, () => {
    printing = name === "beforeprint";
    if (webgl) for (const { section, views } of deep) show(section, views);
  });
}

const main = document.querySelector("main");
let width = main.clientWidth;
let waiting;
addEventListener("resize", () => {
  clearTimeout(waiting);
  waiting = setTimeout(() => {
    if (printing || main.clientWidth === width) return;
    width = main.clientWidth;
    showAll();
  }, 150);
});
showAll();
