// Completes field names in each input with a data-fields attribute, and values in the filter.
// It follows the ARIA combobox pattern: arrow keys move, Enter or Tab accepts and Escape closes.

const maxSuggestionCount = 12;
// valuePattern matches a field, an operator, any earlier list items and the start of a value.
const valuePattern = /(\w+)\s*(?:==|!=|\s(?:not\s+)?in\s*\[(?:[^\]]*,)?|\s(?:contains|startsWith|endsWith)\s)\s*("[^"]*|[\w.:/-]*)$/;
const columnsByField = { host: ["src", "dst"], port: ["dport"], workload: ["src_workload", "dst_workload"] };
const literalsByURL = new Map();

// fetchLiterals returns the most frequent values of column in the period of form.
function fetchLiterals(column, form) {
  const url = "/explore/values?" + new URLSearchParams({ group_by: column, since: form.elements.since.value, until: form.elements.until.value });
  if (!literalsByURL.has(url)) literalsByURL.set(url, fetch(url).then((response) => (response.ok ? response.json() : []), () => []));
  return literalsByURL.get(url);
}

// findSuggestions returns the candidates for the text before the caret, and the part of that text which they replace.
async function findSuggestions(input, textBeforeCaret) {
  const fields = input.dataset.fields.split(", ");
  const [, field, valuePrefix] = (input.name === "where" && textBeforeCaret.match(valuePattern)) || [];
  if (fields.includes(field)) {
    const literals = await Promise.all((columnsByField[field] ?? [field]).map((column) => fetchLiterals(column, input.form)));
    return { prefix: valuePrefix, candidates: [...new Set(literals.flat())] };
  }
  const [, prefix] = textBeforeCaret.match(/(?:^|[(,!]|&&|\|\||\b(?:and|or|not)\s)\s*(\w*)$/) ?? [];
  return { prefix: prefix ?? "", candidates: prefix === undefined ? [] : fields };
}

// rankSuggestions returns the candidates that contain prefix, with those that start with it first.
function rankSuggestions({ prefix, candidates }) {
  const normalize = (text) => text.replace(/^"/, "").toLowerCase();
  const findPosition = (candidate) => normalize(candidate).indexOf(normalize(prefix));
  const matches = candidates.filter((candidate) => findPosition(candidate) >= 0 && candidate !== prefix);
  return matches.sort((a, b) => Math.sign(findPosition(a)) - Math.sign(findPosition(b))).slice(0, prefix ? maxSuggestionCount : undefined);
}

function attachCompletion(input) {
  const list = Object.assign(document.createElement("ul"), { id: input.name + "-suggestions", className: "suggestions", role: "listbox", hidden: true });
  let prefixLength = 0;
  let activeIndex = -1;
  Object.assign(input, { role: "combobox", ariaAutoComplete: "list", ariaExpanded: "false" });
  input.setAttribute("aria-controls", list.id);
  input.parentElement.append(list);

  const setActiveIndex = (index) => {
    activeIndex = index;
    [...list.children].forEach((option, i) => (option.ariaSelected = String(i === index)));
    input.setAttribute("aria-activedescendant", list.children[index]?.id ?? "");
    list.children[index]?.scrollIntoView({ block: "nearest" });
  };
  const showSuggestions = (texts) => {
    list.replaceChildren(...texts.map((textContent, i) => Object.assign(document.createElement("li"), { id: `${list.id}-${i}`, role: "option", textContent })));
    list.hidden = texts.length === 0;
    input.ariaExpanded = String(!list.hidden);
    setActiveIndex(-1);
  };
  const updateSuggestions = async () => {
    const text = input.value;
    showSuggestions([]);
    const suggestions = await findSuggestions(input, text.slice(0, input.selectionStart));
    if (input.value !== text || document.activeElement !== input) return;
    prefixLength = suggestions.prefix.length;
    showSuggestions(rankSuggestions(suggestions));
  };
  const acceptSuggestion = (option) => {
    input.setRangeText(option.textContent, input.selectionStart - prefixLength, input.selectionEnd, "end");
    showSuggestions([]);
  };

  input.addEventListener("input", updateSuggestions);
  input.addEventListener("click", updateSuggestions);
  input.addEventListener("blur", () => showSuggestions([]));
  input.addEventListener("keydown", (event) => {
    const optionCount = list.children.length;
    if (optionCount === 0) return event.key === "ArrowDown" && updateSuggestions();
    if (event.key === "ArrowDown") setActiveIndex((activeIndex + 1) % optionCount);
    else if (event.key === "ArrowUp") setActiveIndex((activeIndex <= 0 ? optionCount : activeIndex) - 1);
    else if (["Enter", "Tab"].includes(event.key) && activeIndex >= 0) acceptSuggestion(list.children[activeIndex]);
    else if (["Escape", "ArrowLeft", "ArrowRight", "Home", "End"].includes(event.key)) return showSuggestions([]);
    else return;
    event.preventDefault();
  });
  list.addEventListener("mousedown", (event) => event.preventDefault()); // keeps the focus in the input
  list.addEventListener("click", (event) => {
    event.preventDefault(); // the enclosing label would click the input
    if (event.target.matches("li")) acceptSuggestion(event.target);
  });
}

export function handleCompletion() {
  document.querySelectorAll("[data-fields]").forEach(attachCompletion);
}
