// Follow Airflow's theme: its class on the page around us, or in a tab of our own the choice that it saved.
const root = document.documentElement, outer = parent.document.documentElement;
const follow = () => {
  const theme = ["dark", "light"].find((name) => outer.classList.contains(name));
  root.className = parent === window ? localStorage.getItem("theme") : `framed ${theme}`;
};
follow();
if (parent !== window) new MutationObserver(follow).observe(outer, { attributeFilter: ["class"] });

// A link in Airflow's frame can only replace the frame, so the page around us follows those that lead elsewhere.
addEventListener("click", (event) => {
  const link = event.target.closest("a[target=_top]");
  if (!link || parent === window || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  Object.assign(parent.document.createElement("a"), { href: link.href, rel: link.rel }).click();
});
