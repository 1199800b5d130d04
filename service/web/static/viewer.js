// The study page's slice slider.
const viewer = document.getElementById("viewer");

async function start() {
  const [image, status, slider, toggle, caption] = [
    "img", "[role=status]", "[type=range]", "[type=checkbox]", "output",
  ].map((selector) => viewer.querySelector(selector));
  const response = await fetch(viewer.dataset.source, { headers: { Accept: "application/json" } });
  const slices = await response.json();
  if (!response.ok) {
    status.textContent = `The slices cannot be shown. ${slices.detail}`;
    return;
  }

  const heights = slices.map((slice) => slice.z_mm);
  const levels = new Map();
  for (const [name, z] of Object.entries(JSON.parse(viewer.dataset.levels))) {
    const distances = heights.map((height) => Math.abs(height - z));
    const nearest = Math.min(...distances);
    if (nearest <= 5) levels.set(name, distances.indexOf(nearest));
  }

  function show() {
    const index = slider.valueAsNumber;
    const slice = slices[index];
    const level = [...levels.keys()].find((name) => levels.get(name) === index);
    image.src = (toggle.checked && slice.overlay) || slice.plain;
    caption.textContent = `${level ? `${level} · ` : ""}z ${slice.z_mm.toFixed(1)} mm`;
    slider.ariaValueText = caption.textContent;
  }

  slider.max = slices.length - 1;
  slider.value = levels.get("L3") ?? slices.length >> 1;
  slider.disabled = false;
  toggle.disabled = !(toggle.checked = Boolean(slices[0].overlay));
  slider.oninput = toggle.oninput = show;
  show();
  for (const part of viewer.querySelector(".screen").children) part.hidden = part === status;
}

if (viewer) start();
