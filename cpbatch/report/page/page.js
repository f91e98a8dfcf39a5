"use strict";
// Text from a run only ever reaches the page as a text node.

document.documentElement.classList.add("scripted");

function drawCharts() {
  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);
  const axis = { gridcolor: colour("--line"), zerolinecolor: colour("--line"), automargin: true, fixedrange: true };
  const theme = {
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { color: colour("--ink"), family: "system-ui, sans-serif", size: 13 },
    margin: { l: 8, r: 16, t: 8, b: 8, pad: 6 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    xaxis: axis,
    yaxis: axis,
  };
  for (const chart of document.querySelectorAll(".chart")) {
    const { data, layout } = JSON.parse(chart.nextElementSibling.textContent);
    chart.style.height = `${layout.height}px`;
    Plotly.react(chart, data, { ...layout, template: { layout: theme } }, { displayModeBar: false, responsive: true });
  }
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function score({ name, answers }) {
  const outcomes = answers.map(([outcome]) => outcome);
  const passes = outcomes.filter((outcome) => outcome === "pass").length;
  const kinds = [...new Set(outcomes)];
  const graded = outcomes.filter((outcome) => ["pass", "fail", "invalid", "refused"].includes(outcome)).length;
  const text = kinds.length > 1 && passes ? `${passes} of ${graded} pass` : kinds.join(", ");
  return element("span", `score ${kinds.length > 1 ? "mixed" : kinds[0]}`, `${name}: ${text}`);
}

function asked(from) {
  return ["system", "prompt", "expected"]
    .filter((part) => from[part])
    .flatMap((part) => [element("h3", "", part), element("pre", "", from[part])]);
}

function column(variant) {
  const answers = variant.answers.flatMap(([outcome, text, reason], index) => [
    element("h3", "", variant.name, variant.answers.length > 1 ? ` #${index + 1} ` : " ", element("span", outcome, outcome)),
    text ? element("pre", "", text) : "",
    reason ? element("p", "detail", reason) : "",
  ]);
  return element("div", "", ...asked(variant), ...answers);
}

function entry(item) {
  const heading = [element("b", "", item.id), item.category ? element("span", "detail", item.category) : ""];
  const preview = element("span", "detail preview", item.prompt.slice(0, 200));
  const scores = element("span", "scores", ...item.variants.map(score));
  const details = element("details", "", element("summary", "", ...heading, scores, preview));
  const fill = () => details.append(...asked(item), element("div", "side-by-side", ...item.variants.map(column)));
  details.addEventListener("toggle", fill, { once: true });
  return details;
}

function browse(items) {
  const PAGE = 25;
  const [form, list, more, status] = ["filters", "items", "more", "found"].map((id) => document.getElementById(id));
  const words = (value) => (value && typeof value === "object" ? Object.values(value).map(words).join("\n") : value ?? "");
  const searchable = (item) => {
    const answers = item.variants.map(({ name, answers, ...own }) => [own, answers.map((answer) => answer.slice(1))]);
    return (item.text ??= words([item.id, item.category, item.system, item.prompt, answers]).toLowerCase());
  };
  let found = items;

  function showMore() {
    const shown = list.childElementCount;
    list.append(...found.slice(shown, shown + PAGE).map(entry));
    more.hidden = list.childElementCount >= found.length;
    status.textContent = `${found.length.toLocaleString("en")} of ${items.length.toLocaleString("en")} items`;
    return list.children[shown];
  }

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => {
    const chosen = new FormData(form);
    const [search, flags] = [chosen.get("search").trim().toLowerCase(), chosen.getAll("flag")];
    found = items.filter(
      (item) => flags.every((flag) => item.flags.includes(flag)) && (!search || searchable(item).includes(search)),
    );
    list.replaceChildren();
    showMore();
  });
  more.addEventListener("click", () => showMore().firstChild.focus());
  showMore();
}

const itemData = document.getElementById("item-data");
if (itemData) browse(JSON.parse(itemData.textContent));
drawCharts();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
