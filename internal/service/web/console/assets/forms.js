// The console makes changes through the public API. A form with
// data-api="METHOD PATH" sends its fields as one JSON object. In the path, {id} is replaced by
// each of the form's id fields, with one request for each.

import { refreshPage } from "./live.js";
import { setSelection } from "./selection.js";
import { promptForSignIn } from "./session.js";

const previewDelayMs = 250;
let toastTimer;
let previewTimer;

function showToast(text, color) {
  const box = document.getElementById("toast");
  Object.assign(box, { textContent: text, className: "shown " + color });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (box.className = ""), color === "high" ? 20000 : 5000);
}

// callAPI returns the response body. It throws an error whose message is for the user.
export async function callAPI(method, path, body) {
  const request = { method, headers: { "Content-Type": "application/json" }, body: method === "DELETE" ? null : JSON.stringify(body) };
  const response = await fetch(path, request).catch(() => null);
  if (!response) throw new Error("the server cannot be reached");
  if (response.status === 401) {
    promptForSignIn();
    throw new Error("the session had ended. Repeat the action after signing in");
  }
  const result = await response.json().catch(() => ({})); // some responses have no body, and a proxy's are not JSON
  if (!response.ok) throw new Error(result.error ?? `the server responded with status ${response.status}`);
  return result;
}

// buildRequestBody omits empty fields. A field named "outer.inner" is a comma-separated list in the object outer.
function buildRequestBody(fields) {
  const body = {};
  for (const [name, text] of fields) {
    if (name === "id" || text.trim() === "") continue;
    const [outer, inner] = name.split(".");
    if (inner) body[outer] = { ...body[outer], [inner]: text.split(",").map((value) => value.trim()).filter(Boolean) };
    else body[name] = name === "text" ? text : text.trim(); // indentation and line numbers matter in a file's text
  }
  return body;
}

// submitSelection sends one request for each selected incident. Those that fail remain selected.
async function submitSelection(method, path, fields, doneText) {
  const ids = fields.getAll("id");
  const errorByID = new Map();
  for (const id of ids) await callAPI(method, path.replace("{id}", id), buildRequestBody(fields)).catch((error) => errorByID.set(id, error));
  setSelection([...errorByID.keys()]);
  await refreshPage(true).catch(() => {}); // the periodic refresh retries
  if (errorByID.size === 0) return showToast(doneText, "good");
  const [error] = errorByID.values();
  showToast(`${doneText} ${ids.length - errorByID.size} of ${ids.length}. The rest remain selected: ${error.message}.`, "high");
}

// showResult opens dialog with the fields of a response, and erases them when it closes, since they may be secret.
function showResult(dialog, result) {
  const outputs = dialog.querySelectorAll("[data-field]");
  outputs.forEach((output) => (output.textContent = result[output.dataset.field]));
  dialog.addEventListener("close", () => outputs.forEach((output) => output.replaceChildren()), { once: true });
  dialog.showModal();
}

async function submitFields(form, method, path, fields, doneText) {
  const result = await callAPI(method, path, buildRequestBody(fields));
  form.closest("dialog")?.close();
  if (form.dataset.result) showResult(document.getElementById(form.dataset.result), result);
  form.reset();
  if (fields.has("note")) setNote("");
  await refreshPage(true).catch(() => {}); // the periodic refresh retries
  showToast(doneText, "good");
}

async function submitToAPI(form, button) {
  if (form.ariaBusy === "true" || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  const [method, path] = form.dataset.api.split(" ");
  const fields = new FormData(form, button);
  const doneText = button?.dataset.done ?? "Done";
  const alert = form.querySelector("[role=alert]");
  alert?.replaceChildren();
  form.ariaBusy = "true";
  try {
    if (path.includes("{id}")) await submitSelection(method, path, fields, doneText);
    else await submitFields(form, method, path, fields, doneText);
  } catch (error) {
    if (alert) alert.textContent = `Not saved: ${error.message}.`;
    else showToast(`Not saved: ${error.message}.`, "high");
  } finally {
    form.ariaBusy = null;
  }
}

// setNote sets every note field: the triage form and the confirmation dialog share one note.
function setNote(text) {
  for (const field of document.querySelectorAll("[name=note]")) {
    if (field.value !== text) field.value = text;
  }
}

// updatePreview shows how many incidents the rule in form would hide, once typing pauses.
function updatePreview(form) {
  clearTimeout(previewTimer);
  const timer = setTimeout(async () => {
    const text = await callAPI("POST", form.dataset.preview, buildRequestBody(new FormData(form))).then(
      ({ incidents }) => `This rule hides ${incidents.toLocaleString("en")} stored incident${incidents === 1 ? "" : "s"}.`,
      (error) => `No preview: ${error.message}.`,
    );
    if (timer === previewTimer) form.querySelector("output").textContent = text;
  }, previewDelayMs);
  previewTimer = timer;
}

function openDialog(dialog) {
  dialog?.showModal();
  dialog?.querySelectorAll("[data-preview]").forEach(updatePreview);
}

// applyFilters navigates to the URL with the fields of form as its query.
function applyFilters(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value !== ""));
  setSearching(true);
  location.assign(form.getAttribute("action") + (query.size ? "?" + query : ""));
}

// setSearching shows or hides the button that cancels a search of the flow history.
function setSearching(isSearching) {
  document.querySelector("[data-cancel]")?.toggleAttribute("hidden", !isSearching);
}

// cancelSearch aborts the navigation. The server stops a search when its connection closes.
function cancelSearch() {
  stop();
  setSearching(false);
  showToast("Search cancelled", "muted");
}

export function handleForms() {
  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (!form.matches("[data-api], [data-filter]")) return;
    event.preventDefault();
    if (form.dataset.api) submitToAPI(form, event.submitter);
    else applyFilters(form);
  });
  document.addEventListener("change", ({ target }) => {
    if (target.matches("[data-filter] select")) {
      sessionStorage.setItem("focus", target.name);
      applyFilters(target.form);
    }
  });
  document.addEventListener("input", ({ target }) => {
    if (target.name === "note") setNote(target.value);
    if (target.form?.dataset.preview) updatePreview(target.form);
  });
  document.addEventListener("click", (event) => {
    const { target } = event;
    // The second click of a double-click could land on a button that the first has moved there.
    if (event.detail > 1 && target.closest("[data-api] button")) return event.preventDefault();
    openDialog(document.getElementById(target.closest("[data-opens]")?.dataset.opens));
    if (target.matches("[data-cancel]")) cancelSearch();
    if (target.closest("main a[href]:not([download])") && !event.ctrlKey && !event.metaKey) setSearching(true);
    target.closest("[data-closes]")?.closest("dialog").close();
  });
  // A page that is restored from the back-forward cache has the filters that navigated away from it.
  addEventListener("pageshow", (event) => {
    if (!event.persisted) return;
    document.querySelector("[data-filter]")?.reset();
    setSearching(false);
  });
  // The URL of an edit dialog is valid only while the dialog is open.
  const editDialog = document.querySelector("[data-open-on-load]");
  editDialog?.addEventListener("close", () => location.replace(location.pathname));
  openDialog(editDialog);
  // Restore the focus to the select element that triggered the navigation.
  document.querySelector("[data-filter]")?.elements[sessionStorage.getItem("focus")]?.focus();
  sessionStorage.removeItem("focus");
}
