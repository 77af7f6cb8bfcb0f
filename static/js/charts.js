// Draws the figures that the server put in the page, in the colours of the present theme.

const TICK_WIDTH = 64;

const drawnFrom = new WeakMap();
let plotly;

// Theme variables hold light-dark() pairs, which only a computed style resolves.
function colour(variable) {
  const probe = document.body.appendChild(document.createElement("span"));
  probe.style.color = `var(${variable})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

// Plotly's own choice is a grey that is too faint on the lighter tiles.
function inkOn(background) {
  const [red, green, blue] = background.match(/[\d.]+/g).map((channel) => (channel / 255) ** 2.2);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.18 ? "black" : "white";
}

// A trace's `meta` names its colour, or for a treemap the colour of each tile.
function coloured({ meta, ...trace }) {
  const tiles = { colors: Array.isArray(meta) && meta.map(colour), line: { color: colour("--surface"), width: 2 }, depthfade: false };
  if (!tiles.colors) return { ...trace, marker: { color: colour(meta) } };
  return { ...trace, marker: { ...trace.marker, ...tiles }, textfont: { color: tiles.colors.map(inkOn) } };
}

// The text is escaped, so an entity counts as one character and is never cut.
function shortened(text, room) {
  const characters = text.match(/&\w+;|./gu) ?? [];
  return characters.length > room ? `${characters.slice(0, room).join("")}…` : text;
}

// Plotly makes room for amounts by slanting them. Kept level, they need to be fewer.
function fewerTicks(axis = {}, width) {
  const step = Math.ceil(((axis.tickvals?.length ?? 0) * TICK_WIDTH) / width);
  const some = (ticks) => ticks?.filter((_, index) => index % step === 0);
  const dtick = axis.dtick && axis.dtick * (width < 6 * TICK_WIDTH ? 2 : 1);
  const nticks = Math.max(2, Math.floor(width / 2 / TICK_WIDTH));
  return { ...axis, dtick, nticks, tickvals: some(axis.tickvals), ticktext: some(axis.ticktext) };
}

function draw(element, figure) {
  const axis = { gridcolor: colour("--line"), zerolinecolor: colour("--line"), automargin: true, fixedrange: true };
  const room = element.clientWidth < 800 ? element.clientWidth / 17 : Infinity;
  const ticktext = figure.layout.yaxis?.ticktext?.map((text) => shortened(text, room));
  const layout = {
    ...figure.layout,
    xaxis: { ...axis, ...fewerTicks(figure.layout.xaxis, element.clientWidth), ticklabelstandoff: 6, tickangle: 0 },
    yaxis: { ...axis, ...figure.layout.yaxis, ticktext, ticklabelstandoff: 6 },
    legend: { orientation: "h", traceorder: "normal", x: 0, y: 1.02, yanchor: "bottom" },
    font: { family: getComputedStyle(element).fontFamily, color: colour("--muted"), size: 12 },
    hoverlabel: { bgcolor: colour("--surface"), bordercolor: colour("--edge"), font: { color: colour("--ink") }, align: "left" },
    margin: figure.layout.margin ?? { t: 8, r: 8, b: 8, l: 8 },
    showlegend: figure.layout.showlegend ?? false,
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
  };
  const options = { responsive: true, displayModeBar: false, displaylogo: false, showSendToCloud: false };
  return Plotly.react(element, figure.data.map(coloured), layout, options);
}

function load(src) {
  return new Promise((onload) => document.head.append(Object.assign(document.createElement("script"), { src, onload })));
}

async function drawAll({ unchangedToo }) {
  for (const element of document.querySelectorAll("[data-chart]")) {
    const source = document.getElementById(element.dataset.chart).textContent;
    if (drawnFrom.get(element) === source && !unchangedToo) continue;
    const isNew = !drawnFrom.has(element);
    const figure = JSON.parse(source);
    drawnFrom.set(element, source);
    await (plotly ??= load(figure.script));
    await draw(element, figure);
    if (isNew) element.on("plotly_click", ({ points }) => points[0].customdata && location.assign(points[0].customdata));
  }
}

const redraw = () => drawAll({ unchangedToo: true });
document.addEventListener("theme-changed", redraw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
matchMedia("(orientation: portrait)").addEventListener("change", redraw);
document.addEventListener("region-updated", () => drawAll({}));
drawAll({});
