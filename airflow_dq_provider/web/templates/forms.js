// Forms are sent with fetch(), so that what was typed stays on the screen if the session has ended or the server fails.
// The forms also work without this script.
const RESTORED = `<p class="notice info" role="status">This is what you had typed. It is not saved yet.
<a href="" data-discard>Discard it</a></p>`;
const NO_ANSWER = `<p id="failure" class="notice failed" role="alert">The server failed or did not answer.
What you typed is still here, so you can send it again.</p>`;

const main = () => document.querySelector("main");
const parsed = (html) => new DOMParser().parseFromString(html, "text/html");
const stateOf = (field) => (field.type === "checkbox" ? "checked" : "value");
const fieldsOf = (form) => [...form.querySelectorAll("input, select, textarea")];

// A draft is a copy of a form that has the attribute `data-keep`. It lasts as long as the browser's tab, and is put back
// when the same address is opened again, as after Back or a login.
const draftKey = `dq-draft ${location.pathname}${location.search}`;
let hasDraft = false;

function keepDraft() {
  const form = document.querySelector("form[data-keep]");
  if (!form) return;
  hasDraft = true;
  const values = fieldsOf(form).map((field) => field[stateOf(field)]);
  try {
    sessionStorage.setItem(draftKey, JSON.stringify({ html: form.innerHTML, values }));
  } catch {
    sessionStorage.removeItem(draftKey); // The form is too large for the storage, and an older draft would mislead.
  }
}

function dropDraft() {
  hasDraft = false;
  sessionStorage.removeItem(draftKey);
}

function restoreDraft() {
  const form = document.querySelector("form[data-keep]"), draft = JSON.parse(sessionStorage.getItem(draftKey));
  if (!form || !draft) return;
  hasDraft = true;
  form.innerHTML = draft.html;
  fieldsOf(form).forEach((field, place) => (field[stateOf(field)] = draft.values[place]));
  form.insertAdjacentHTML("beforebegin", RESTORED);
}

let isSending = false;

async function send(form, button) {
  isSending = true;
  form.ariaBusy = "true";
  const sent = new FormData(form, button);
  let page;
  try {
    // The address is read as an attribute, because the rule form has a field that is named "action".
    const reply = await fetch(form.getAttribute("action"), { method: "POST", body: new URLSearchParams(sent) });
    if (reply.redirected) {
      if ("keep" in form.dataset) dropDraft();
      return location.assign(reply.url);
    }
    page = parsed(await reply.text());
  } catch {
    page = parsed(NO_ANSWER);
  }
  isSending = false;
  form.ariaBusy = null;
  // An answer with no element "main" is not one of these pages, but an error from Airflow or from a proxy.
  const failure = (page.querySelector("main") ? page : parsed(NO_ANSWER)).getElementById("failure");
  if (failure) {
    document.getElementById("failure")?.remove();
    main().prepend(failure);
  } else {
    showAnswer(page, form, sent);
  }
  const news = main().querySelector("#failure, [role=alert]") ?? (button?.name === "try" && document.getElementById("trial"));
  if (news) news.scrollIntoView({ block: "center" });
}

// Replace the page's content with the server's answer, keeping the focus and whatever was typed during the wait.
function showAnswer(page, form, sent) {
  const focused = document.activeElement.id;
  const typedSince = fieldsOf(form).filter((field) => field.id && field.value !== sent.get(field.name));
  main().replaceChildren(...page.querySelector("main").childNodes);
  for (const { id, value } of typedSince) Object.assign(document.getElementById(id) ?? {}, { value });
  document.getElementById(focused)?.focus({ preventScroll: true });
  keepDraft();
}

// Replace an element by the version of it that the server has at an address. Returns whether the server answered with it.
async function refresh(element, address) {
  const answer = await fetch(address).then((reply) => reply.text(), () => "");
  const fresh = parsed(answer).getElementById(element.id);
  if (fresh && element.isConnected && !fresh.isEqualNode(element)) {
    element.replaceWith(fresh);
    if (hasDraft) keepDraft();
  }
  return Boolean(fresh);
}

async function followTrial() {
  const trial = document.querySelector("[data-poll]");
  if (trial) document.documentElement.toggleAttribute("data-unanswered", !(await refresh(trial, trial.dataset.poll)));
  setTimeout(followTrial, 1000);
}

addEventListener("DOMContentLoaded", () => {
  restoreDraft();
  if (document.querySelector("form[data-keep]")) followTrial();
});

// A page that the browser brings back from its cache may hold a form that was sent already.
addEventListener("pageshow", (event) => event.persisted && location.reload());

addEventListener("submit", (event) => {
  if (event.target.getAttribute("method") !== "post") return;
  event.preventDefault();
  if (!isSending) send(event.target, event.submitter);
});

addEventListener("click", (event) => {
  // The second click of a double click may land on a button that the answer to the first has put there.
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
  if (event.target.closest("[data-discard]")) dropDraft();
});

// Enter would press Save, which nobody means who has just typed the date of a trial.
addEventListener("keydown", (event) => {
  const tryIt = document.getElementById("try");
  if (!tryIt || event.key !== "Enter" || event.target.id !== "reference_date") return;
  event.preventDefault();
  tryIt.click();
});

addEventListener("input", ({ target }) => {
  if (!target.closest("form[data-keep]")) return;
  document.getElementById("tried")?.classList.add("outdated");
  keepDraft();
});

addEventListener("change", ({ target }) => {
  if (target.id === "expectation_type") target.form.requestSubmit(target.form.elements.show_fields);
  const columns = document.getElementById("known-columns");
  if (columns && target.id === "table_name") {
    refresh(columns, `${columns.dataset.source}?${new URLSearchParams({ table: target.value })}`);
  }
});
