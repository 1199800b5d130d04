// Keeps each [data-live] part of a page up to date, without disturbing whoever is using it.
const SECONDS = 3;
const parts = [...document.querySelectorAll("[data-live]")];

async function refresh() {
  const response = await fetch(location.href);
  // The session has ended, so take the patient data off the screen.
  if (response.redirected) return location.reload();
  if (!response.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const typing = [...document.querySelectorAll("textarea")].some((field) => field.value);
  for (const part of parts) {
    const fresh = page.getElementById(part.id);
    if (fresh.dataset.result !== part.dataset.result && !typing) return location.reload();
    const inUse = part.contains(document.activeElement) || !getSelection().isCollapsed;
    if (!inUse && fresh.innerHTML !== part.innerHTML) part.replaceChildren(...fresh.childNodes);
  }
}

while (parts.length) {
  await new Promise((wake) => setTimeout(wake, SECONDS * 1000));
  if (document.hidden) continue;
  const reached = await refresh().then(() => true, () => false);
  document.getElementById("offline").hidden = reached;
}
