// Keyboard shortcuts. An element with data-key="x" is activated by x, and one with data-key="g x" by g then x.

function moveRowFocus(offset) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const index = rows.findIndex((row) => row.closest("li").contains(document.activeElement));
  rows[Math.max(0, Math.min(rows.length - 1, index + offset))]?.focus();
}

export function handleKeys() {
  let prefix = "";
  document.addEventListener("keydown", (event) => {
    const typing = event.target.matches("input:not([type=checkbox]), select, textarea");
    if (typing || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    const keys = prefix + event.key;
    prefix = keys === "g" ? "g " : "";
    const target = [...document.querySelectorAll("[data-key]")].find((node) => node.dataset.key === keys);
    if (target?.matches("input")) target.focus();
    else if (target) target.click();
    else if (keys === "j" || keys === "k") moveRowFocus(keys === "j" ? 1 : -1);
    else if (keys === "x") event.target.closest("li")?.querySelector("[name=id]")?.click();
    else return;
    event.preventDefault();
  });
}
