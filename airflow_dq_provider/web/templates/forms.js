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

// What a user types into a form with the attribute `data-keep` is saved as a draft in the tab's sessionStorage. The draft
// is restored when the same address is opened again, as after Back or a login.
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
    // `form.action` cannot be used, because in the rule form it gives the field named "action" and not the form's URL.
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
  // Every page of this plugin has an element "main". A response without one is an error page from Airflow or from a proxy.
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
  // The second click of a double click is ignored, because the first may have put a different button under the pointer.
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
  if (event.target.closest("[data-discard]")) dropDraft();
});

// Enter in the field for the date of a trial starts the trial. By default it would press Save, and store an untried rule.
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
