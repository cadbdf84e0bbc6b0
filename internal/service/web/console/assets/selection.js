// Keeps the ids of the selected incidents in the history entry, so that the selection follows
// them across refreshes, Back and Forward.

const findCheckboxes = () => [...document.querySelectorAll("input[name=id]")];

export function setSelection(selectedIDs) {
  history.replaceState({ selectedIDs }, "");
  restoreSelection();
}

export function restoreSelection() {
  const checkboxes = findCheckboxes();
  const selectAll = document.querySelector("[data-all]");
  for (const checkbox of checkboxes) checkbox.checked = history.state?.selectedIDs.includes(checkbox.value) ?? false;
  if (selectAll) selectAll.checked = checkboxes.every((checkbox) => checkbox.checked);
}

export function handleSelection() {
  document.addEventListener("change", ({ target }) => {
    if (!target.matches("[data-all], [name=id]")) return;
    const isSelected = (checkbox) => (target.matches("[data-all]") ? target : checkbox).checked;
    setSelection(findCheckboxes().filter(isSelected).map((checkbox) => checkbox.value));
  });
  restoreSelection();
}
