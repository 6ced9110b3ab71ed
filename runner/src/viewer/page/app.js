// The page: the list on one side, and the task that the address names on the other.

import { loadChoices, redeemLink, Session } from "./api.js";
import { problem } from "./dialog.js";
import { html, render, useEffect, useState } from "./libraries.js";
import { TaskList } from "./list.js";
import { useLive, useLoaded } from "./live.js";
import { NewTask } from "./start.js";
import { TaskPanel } from "./task.js";

const CONNECTION = { connecting: "", live: "● live", offline: "● waiting for the Runner", closed: "● closed" };

function switchTheme() {
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const style = document.documentElement.style;
  style.colorScheme = (style.colorScheme || preferred) === "dark" ? "light" : "dark";
  localStorage.setItem("theme", style.colorScheme);
}

/** @param {{ linkProblem: unknown }} props */
function App({ linkProblem }) {
  const [id, setId] = useState(location.hash.slice(1));
  useEffect(() => {
    // A new link that is pasted into an open tab changes only the fragment.
    const moved = () => (location.hash.startsWith("#link=") ? location.reload() : setId(location.hash.slice(1)));
    addEventListener("hashchange", moved);
    moved();
  }, []);
  const live = useLive(id);
  // A Runner that has restarted has forgotten the session.
  const { value: choices } = useLoaded("choices", live.connection, loadChoices);
  if (live.connection === "closed") {
    return html`<main><h1>BID</h1><p role="status">The viewer was closed. <code>bidctl view</code> opens it again.</p></main>`;
  }
  return html`
    <${Session.Provider} value=${choices ?? null}>
      <aside class=${id ? "behind" : ""}>
        <button type="button" class="skip" onClick=${() => document.querySelector("main")?.focus()}>Skip to the task</button>
        <header>
          <h1>BID</h1>
          <span class="connection ${live.connection}" role="status">${CONNECTION[live.connection]}</span>
          ${choices && html`<${NewTask} choices=${choices} />`}
          <button type="button" aria-label="Switch between light and dark" onClick=${switchTheme}>◐</button>
        </header>
        ${choices === null && linkProblem && problem(linkProblem)}
        ${choices === null && html`<p class="muted">This page only reads. To act, open the link that <code>bidctl view</code> prints.</p>`}
        <${TaskList} chosen=${id} version=${live.version} />
      </aside>
      <main tabindex="-1" class=${id ? "" : "behind"}>
        <a class="button back" href="#">← All tasks</a>
        ${id && html`<${TaskPanel} key=${id} id=${id} live=${live} />`}
      </main>
    <//>`;
}

document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
const linkProblem = await redeemLink().catch((error) => error);
render(html`<${App} linkProblem=${linkProblem} />`, document.body);
