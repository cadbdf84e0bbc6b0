// Renders each element with a data-chart attribute, which holds the JSON from chart.go.
// All times are in UTC.

const plots = new Map();
const font = "12px " + getComputedStyle(document.body).fontFamily; // uPlot scales only integer font sizes
const getColor = (name) => getComputedStyle(document.documentElement).getPropertyValue("--" + name).trim().replace(/^#(.)(.)(.)$/, "#$1$1$2$2$3$3");
const formatISOTime = (seconds) => new Date(seconds * 1000).toISOString();

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const formats = {
  count: { tick: compact.format, exact: new Intl.NumberFormat("en").format },
  bytes: { tick: formatBytes, exact: formatBytes },
  fraction: { tick: formatPercent, exact: formatPercent },
};

function formatBytes(value) {
  const power = Math.min(5, Math.floor(Math.log10(Math.max(1, value)) / 3));
  return +(value / 1000 ** power).toPrecision(3) + " " + ["B", "kB", "MB", "GB", "TB", "PB"][power];
}

function formatPercent(value) {
  return +(100 * value).toPrecision(3) + "%";
}

function formatTimeTick(seconds, tickInterval) {
  const day = new Date(seconds * 1000).toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone: "UTC" });
  return seconds % 86400 === 0 || tickInterval >= 86400 ? day : formatISOTime(seconds).slice(11, tickInterval < 60 ? 19 : 16);
}

function createElement(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text ?? "" });
}

// createTooltipHooks returns the uPlot hooks that show the values under the pointer.
function createTooltipHooks(chart) {
  const tip = createElement("div", "tip");
  return {
    init: (plot) => plot.over.append(tip),
    setCursor(plot) {
      const { idx, left } = plot.cursor;
      tip.classList.toggle("shown", idx != null);
      if (idx == null) return;
      const rows = chart.series.map((series) => {
        const row = createElement("p", series.color);
        row.append(createElement("span", "", series.name), createElement("b", "", formats[chart.unit].exact(series.values[idx])));
        return row;
      });
      tip.replaceChildren(createElement("small", "", formatISOTime(chart.start + idx * chart.step).slice(0, chart.step < 60 ? 19 : 16).replace("T", " ") + " UTC"), ...rows);
      const fits = left + tip.offsetWidth + 14 < plot.over.clientWidth;
      tip.style.left = Math.max(0, fits ? left + 14 : left - tip.offsetWidth - 14) + "px";
    },
  };
}

function buildSeriesOptions(chart, series) {
  const stroke = () => getColor(series.color);
  if (chart.shape === "bars") {
    return { fill: stroke, width: 0, paths: uPlot.paths.bars({ size: [0.78, 36] }), points: { show: false } };
  }
  const fill = series.dashed ? undefined : () => getColor(series.color) + "22";
  return { stroke, fill, width: series.dashed ? 1.25 : 1.75, dash: series.dashed ? [4, 5] : undefined, points: { show: false } };
}

// stackSeries returns the cumulative sums of allSeries, largest first so that it is painted at the back.
function stackSeries(allSeries) {
  let totals = [];
  return allSeries.map((series) => ({ ...series, values: (totals = series.values.map((value, i) => value + (totals[i] ?? 0))) })).reverse();
}

// omitLastPeriod removes the last period, which is incomplete and would appear as a drop.
function omitLastPeriod(series) {
  const earlier = series.values.slice(0, -1);
  return earlier.some((value) => value > 0) ? { ...series, values: [...earlier, null] } : series;
}

// addRangeLink makes a click or a drag open the incident list for the selected time range.
function addRangeLink(chart, plot) {
  plot.over.classList.add("clickable");
  let startX;
  plot.over.addEventListener("pointerdown", (event) => (startX = event.offsetX));
  plot.over.addEventListener("pointerup", (event) => {
    if (startX == null || event.button !== 0 || event.pointerType !== "mouse") return;
    const [first, last] = [startX, event.offsetX].map((x) => plot.posToIdx(x)).sort((a, b) => a - b);
    const target = new URL(chart.link, location.href);
    target.searchParams.set("since", formatISOTime(chart.start + first * chart.step).slice(0, 16));
    target.searchParams.set("until", formatISOTime(chart.start + (last + 1) * chart.step).slice(0, 16));
    location.assign(target);
  });
}

function createPlot(container) {
  const chart = JSON.parse(container.dataset.chart);
  const layers = chart.shape === "bars" ? stackSeries(chart.series) : chart.series.map(omitLastPeriod);
  const times = layers[0].values.map((_, i) => chart.start + (i + 0.5) * chart.step);
  const axis = { font, stroke: () => getColor("soft"), ticks: { show: false }, grid: { stroke: () => getColor("grid"), width: 1 } };
  const integerSteps = Array.from({ length: 16 }, (_, power) => [1, 2, 5].map((n) => n * 10 ** power)).flat();
  const plot = new uPlot(
    {
      width: container.clientWidth,
      height: container.clientHeight,
      padding: [10, 14, 0, 0],
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { x: !!chart.link, setScale: false } },
      scales: {
        x: { range: [chart.start, chart.start + times.length * chart.step] },
        y: { range: (_, _min, max) => [0, max > 0 ? max * 1.12 : 1] },
      },
      axes: [
        { ...axis, size: 26, space: 70, grid: { show: false }, values: (_, ticks, _i, _space, tickInterval) => ticks.map((t) => formatTimeTick(t, tickInterval)) },
        { ...axis, size: chart.unit === "bytes" ? 60 : 48, space: 26, incrs: chart.unit === "fraction" ? undefined : integerSteps, values: (_, ticks) => ticks.map(formats[chart.unit].tick) },
      ],
      series: [{}, ...layers.map((series) => buildSeriesOptions(chart, series))],
      plugins: [{ hooks: createTooltipHooks(chart) }],
    },
    [times, ...layers.map((series) => series.values)],
    container,
  );
  if (chart.link) addRangeLink(chart, plot);
  return plot;
}

const resizeObserver = new ResizeObserver((entries) => {
  for (const { target } of entries) plots.get(target)?.setSize({ width: target.clientWidth, height: target.clientHeight });
});

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plots.forEach((plot) => plot.redraw(true, true)));

// drawCharts creates the plots of new chart elements, and destroys those of removed elements.
export function drawCharts() {
  for (const [container, plot] of plots) {
    if (container.isConnected) continue;
    plot.destroy();
    resizeObserver.unobserve(container);
    plots.delete(container);
  }
  for (const container of document.querySelectorAll("[data-chart]")) {
    if (plots.has(container)) continue;
    plots.set(container, createPlot(container));
    resizeObserver.observe(container);
  }
}
