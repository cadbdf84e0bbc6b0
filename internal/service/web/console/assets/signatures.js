// The editor of threat lists and rule files. Its text can be saved once it has been previewed.

import { callAPI } from "./forms.js";

const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const formatTime = (text) => text.slice(0, 16).replace("T", " ") + " UTC";
const createElement = (tag, className, textContent) => Object.assign(document.createElement(tag), { className, textContent });

function describePreview(preview) {
  const { entries, rules = [] } = preview.file;
  const subject = entries ? formatCount(entries.addresses + entries.ranges + entries.domains, "indicator") : formatCount(rules.length, "rule");
  const period = preview.since ? `since ${formatTime(preview.since)}` : "in the history";
  const result = `${subject} would have raised ${formatCount(preview.incident_count, "incident")} with ${formatCount(preview.flow_count, "flow")} ${period}.`;
  const missing = (preview.missing_sensors ?? []).map((name) => `Sensor ${name} did not answer.`);
  return [result, ...missing, ...(preview.warnings ?? [])].join(" ");
}

function createIncidentItem(incident) {
  const item = document.createElement("li");
  item.append(
    createElement("span", "", incident.summary),
    createElement("span", `badge ${incident.severity}`, incident.severity),
    createElement("small", "", `${formatTime(incident.first_seen)} · ${formatCount(incident.flows, "flow")}`),
  );
  return item;
}

export function handleSignatureEditor() {
  const form = document.getElementById("signature-editor");
  if (!form) return;
  const { name, text } = form.elements;
  const [status, alert, list, saveButton] = ["[role=status]", "[role=alert]", "#preview", "#save-button"].map((selector) => form.querySelector(selector));
  let version = 0;
  const discardPreview = () => {
    version++;
    saveButton.disabled = true;
    status.textContent = "Preview the content to save it.";
    alert.replaceChildren();
    list.replaceChildren();
  };
  discardPreview();
  text.addEventListener("input", discardPreview);
  form.addEventListener("submit", () => {
    if (name.readOnly) text.defaultValue = text.value; // the form is reset after saving
  });
  form.addEventListener("reset", discardPreview);
  form.querySelector("[type=file]").addEventListener("change", async ({ target }) => {
    const [file] = target.files;
    if (!file) return;
    name.value ||= file.name;
    text.value = await file.text();
    discardPreview();
  });
  form.querySelector("#preview-button").addEventListener("click", async () => {
    if (!text.reportValidity()) return;
    discardPreview();
    const requestedVersion = version;
    status.textContent = "Searching the history…";
    const path = form.dataset.api.split(" ")[1] + "/preview";
    const preview = await callAPI("POST", path, { name: name.value, text: text.value }).catch((error) => error);
    if (requestedVersion !== version) return;
    // A search that fails must not prevent saving, which checks the text again.
    saveButton.disabled = false;
    if (preview instanceof Error) {
      status.replaceChildren();
      alert.textContent = `No preview: ${preview.message}.`;
      return;
    }
    status.textContent = describePreview(preview);
    list.replaceChildren(...preview.incidents.map(createIncidentItem));
  });
}
