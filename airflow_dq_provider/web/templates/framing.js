// Follow Airflow's theme: the class of the page around this frame, or outside a frame the theme that Airflow saved.
const root = document.documentElement, outer = parent.document.documentElement;
const follow = () => {
  const theme = ["dark", "light"].find((name) => outer.classList.contains(name));
  root.className = parent === window ? localStorage.getItem("theme") : `framed ${theme}`;
};
follow();
if (parent !== window) new MutationObserver(follow).observe(outer, { attributeFilter: ["class"] });

// A link inside Airflow's frame can only replace the frame, so links that leave these pages open in the parent page.
addEventListener("click", (event) => {
  const link = event.target.closest("a[target=_top]");
  if (!link || parent === window || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  Object.assign(parent.document.createElement("a"), { href: link.href, rel: link.rel }).click();
});
