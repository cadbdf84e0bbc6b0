// Refetches the page after each server event, and replaces each element with a data-live
// attribute whose HTML has changed.

import { drawCharts } from "./charts.js";
import { restoreSelection } from "./selection.js";
import { closeSignInPrompt, promptForSignIn } from "./session.js";

const minRefreshIntervalMs = 2000;
const backoffFactor = 10; // the delay is at least this multiple of the last fetch time, to limit server load
const findRegions = (root) => [...root.querySelectorAll("[data-live]")];
const lastHTML = new Map(findRegions(document).map((region) => [region.id, region.outerHTML]));
let fetchCount = 0;
let isSignedOut = false;

// isInUse reports whether replacing region would interrupt user input or a text selection.
function isInUse(region) {
  const selection = getSelection();
  return (
    region.querySelector("dialog[open], input:not([type=checkbox]):focus, select:focus, textarea:focus, .u-over:hover, :active") ||
    (!selection.isCollapsed && region.contains(selection.anchorNode))
  );
}

// replaceRegion replaces region, preserving the focus, the note, open details elements and horizontal scroll offsets.
function replaceRegion(region, newRegion) {
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  const getLabel = (node) => node.getAttribute("href") ?? (node.value || node.textContent);
  const openStates = [...region.querySelectorAll("details")].map((details) => details.open);
  const scrollOffsets = [...region.querySelectorAll(".scroll")].map((container) => container.scrollLeft);
  const note = region.querySelector("[name=note]")?.value ?? "";
  region.replaceWith(newRegion);
  newRegion.querySelectorAll("[name=note]").forEach((field) => (field.value = note));
  restoreSelection();
  newRegion.querySelectorAll("details").forEach((details, i) => (details.open = openStates[i] ?? details.open));
  newRegion.querySelectorAll(".scroll").forEach((container, i) => (container.scrollLeft = scrollOffsets[i] ?? 0));
  if (!focused) return;
  // If the control is gone or disabled, the region takes the focus, so that a repeated key press activates nothing.
  const control = [...newRegion.querySelectorAll(focused.tagName)].find((node) => getLabel(node) === getLabel(focused));
  newRegion.tabIndex = -1;
  newRegion.focus({ preventScroll: true });
  control?.focus({ preventScroll: true });
}

// refreshPage reports whether the page is now up to date. If force is true, it also replaces regions in use.
export async function refreshPage(force) {
  const fetchNumber = ++fetchCount;
  const response = await fetch(location.href, { headers: { Accept: "text/html" } });
  if (response.status === 401 && !isSignedOut) promptForSignIn();
  if (response.ok && isSignedOut) closeSignInPrompt();
  isSignedOut = response.status === 401;
  if (!response.ok) return response.status === 400; // a page with an invalid field stays as it is
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (fetchNumber !== fetchCount && !force) return false;
  let current = true;
  for (const newRegion of findRegions(page)) {
    const region = document.getElementById(newRegion.id);
    if (!region || (!force && lastHTML.get(newRegion.id) === newRegion.outerHTML)) continue;
    if (!force && isInUse(region)) {
      current = false;
      continue;
    }
    lastHTML.set(newRegion.id, newRegion.outerHTML);
    replaceRegion(region, newRegion);
  }
  document.title = page.title;
  drawCharts();
  return current;
}

function showConnectionStatus(color, text) {
  Object.assign(document.getElementById("connection"), { className: "dot " + color, textContent: text });
}

// watchEvents subscribes to server events only while the tab is visible, because browsers limit connections per host.
export function watchEvents() {
  if ("snapshot" in document.body.dataset) return showConnectionStatus("muted", "Snapshot");
  let events;
  let stale = false;
  const connect = () => {
    events?.close();
    if (document.hidden) return;
    events = new EventSource("/api/v1/events");
    events.addEventListener("changed", () => (stale = true));
    events.onopen = () => showConnectionStatus("good", "Live");
    events.onerror = () => showConnectionStatus("high", "Not connected");
  };
  const pollForChanges = async () => {
    const startTime = performance.now();
    const disconnected = events?.readyState === EventSource.CLOSED;
    if (!document.hidden && (stale || disconnected)) {
      stale = false;
      if (!(await refreshPage(false).catch(() => false))) stale = true;
      if (disconnected) connect();
    }
    setTimeout(pollForChanges, Math.max(minRefreshIntervalMs, Math.min(30000, backoffFactor * (performance.now() - startTime))));
  };
  document.addEventListener("visibilitychange", connect);
  connect();
  setTimeout(pollForChanges, minRefreshIntervalMs);
}
