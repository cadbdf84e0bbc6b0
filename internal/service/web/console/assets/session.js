// Signs in again without leaving the page, so that selections and notes survive an expired session or a restart.

const dialog = document.getElementById("session");

export function promptForSignIn() {
  if (!dialog.open) dialog.showModal();
}

export function closeSignInPrompt() {
  dialog.close();
}

export function handleSignIn() {
  const form = dialog.querySelector("form");
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const alert = form.querySelector("[role=alert]");
    const request = { method: "POST", body: new URLSearchParams(new FormData(form)), redirect: "manual" };
    const response = await fetch(form.action, request).catch(() => null);
    form.reset();
    if (response?.type === "opaqueredirect") {
      alert.replaceChildren();
      dialog.close();
    } else {
      alert.textContent = response ? "The token is invalid." : "The server cannot be reached.";
    }
  });
}
