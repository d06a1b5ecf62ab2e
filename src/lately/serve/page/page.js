// Ids and titles reach the page only as text nodes and attribute values, never as markup.

const $ = (id) => document.getElementById(id);
const named = (row) => row.title ?? `Item ${row.item}`;
const figure = (value) => (Math.abs(value) >= 0.1 || !value ? value.toFixed(2) : value.toPrecision(2));
const day = (time) => new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" });
const note = (text) => html("p", { className: "note" }, text);
const about = (user, what) => `users/${encodeURIComponent(user)}/${what}`;
// JavaScript would round an id beyond 2^53, and so name another user or item.
const keepLongIds = (_, value, text) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && /^-?\d+$/.test(text.source) ? text.source : value;
let scale = null;
let shown = { user: null, ranks: null, events: [] };
let turn = 0;

function html(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function bar(value, values) {
  const element = html("span", { className: value < 0 ? "bar negative" : "bar" });
  element.style.width = `${(100 * Math.abs(value)) / (Math.max(...values.map(Math.abs)) || 1)}%`;
  return element;
}

async function call(path, body) {
  const headers = { "Content-Type": "application/json" };
  if ($("token").value) headers.Authorization = `Bearer ${$("token").value}`;
  const response = await fetch(path, { headers, method: body ? "POST" : "GET", body: JSON.stringify(body) });
  const answer = JSON.parse(await response.text(), keepLongIds);
  if (response.status === 401) {
    $("unlock").hidden = false;
    throw new Error("Enter this service's token.");
  }
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

function reporting(work) {
  return async (event) => {
    if (event?.type === "submit") event.preventDefault();
    try {
      $("error").hidden = true;
      await work();
    } catch (error) {
      Object.assign($("error"), { hidden: false, textContent: error.message });
    }
  };
}

const described = (event) => named(event) + (event.return ? " · returned" : "");

function drawTimeline() {
  const events = shown.events.filter((event) => event.timestamp);
  $("timeline").toggleAttribute("hidden", !events.length);
  const times = events.map((event) => Date.parse(event.timestamp));
  const [first, last, width] = [Math.min(...times), Math.max(...times), $("timeline").clientWidth];
  const x = (time) => 44 + (width - 54) * (last > first ? (time - first) / (last - first) : 1);
  const [low, high] = scale ?? [0, 0];
  const y = (rating) => (rating === null ? (scale ? 100 : 55) : 80 - (72 * (rating - low)) / (high - low || 1));
  const levels = scale ? [low, (low + high) / 2, high] : [];
  if (events.some((event) => event.rating === null)) levels.push(null);
  const steps = last > first ? (width < 600 ? [0, 1] : [0, 0.25, 0.5, 0.75, 1]) : [1];
  const label = (time) => (last - first < 4 * 864e5 ? new Date(time).toLocaleString() : day(time));
  $("timeline").replaceChildren(
    ...levels.flatMap((level) => [
      svg("line", { x1: 36, x2: width, y1: y(level), y2: y(level) }),
      svg("text", { x: 0, y: y(level) + 4 }, level === null ? "seen" : `${level} ★`),
    ]),
    ...(events.length ? steps : []).map((step) => {
      const time = first + step * (last - first);
      const anchor = { 0: "start", 1: "end" }[step] ?? "middle";
      return svg("text", { x: x(time), y: 124, "text-anchor": anchor }, label(time));
    }),
    ...events.map((event, at) => {
      const dot = { cx: x(times[at]), cy: y(event.rating), r: 5, class: event.pending ? "pending" : "" };
      return svg("circle", dot, svg("title", {}, `${described(event)}, ${day(times[at])}`));
    }),
  );
}

function drawHistory({ total, events }) {
  const part = total > events.length ? `, the latest ${events.length.toLocaleString()} shown` : "";
  $("total").textContent = total ? `${total.toLocaleString()} event${total > 1 ? "s" : ""}${part}` : "None yet";
  const chip = (event) => {
    const rating = event.rating === null ? "" : ` · ${event.rating} ★`;
    return html("li", { className: event.pending ? "pending" : "" }, described(event) + rating);
  };
  $("latest").replaceChildren(...events.slice(0, 5).map(chip));
  drawTimeline();
}

function listed(user, row, before) {
  const was = before?.get(row.item);
  const moved = !before || was === row.rank ? "" : !was ? "new" : `${was > row.rank ? "▲" : "▼"} ${Math.abs(was - row.rank)}`;
  const why = html("div", { className: "why" });
  const summary = html(
    "summary",
    {},
    html("span", { className: "rank" }, row.rank),
    html("span", { className: "title" }, named(row)),
    html("span", { className: "moved" }, moved),
    html("span", { className: "score" }, row.score === null ? row.source : figure(row.score)),
  );
  const explain = reporting(async () => {
    const { reasons } = await call(about(user, `explanation?item=${encodeURIComponent(row.item)}`));
    reasons.sort((a, b) => Math.abs(b.contribution) - Math.abs(a.contribution));
    const parts = reasons.map((reason) => reason.contribution ?? 0);
    const line = ({ reason, detail, contribution }) =>
      html(
        "div",
        { className: "reason" },
        html("span", {}, html("b", {}, reason), " ", html("span", { className: "note" }, detail)),
        ...(contribution === null ? ["", html("span", {})] : [bar(contribution, parts), html("span", {}, figure(contribution))]),
      );
    const take = html("button", { onclick: reporting(() => add(row.item, scale?.[1])) }, scale ? `Rate it ${scale[1]} ★` : "Add it");
    const rest = reasons.length > 6 ? [note(`And ${reasons.length - 6} more.`)] : [];
    why.replaceChildren(...reasons.slice(0, 6).map(line), ...rest, take);
  });
  return html("details", { ontoggle: (event) => event.target.open && explain(), open: row.rank === 1 }, summary, why);
}

function neighborTable({ neighbors, problem }) {
  if (!neighbors?.length) return [note(problem ?? "None yet.")];
  const columns = Object.keys(neighbors[0]).filter((name) => !["rank", "neighbor"].includes(name));
  const cell = (row, name) => html("td", {}, figure(row[name] ?? 0), bar(row[name], neighbors.map((other) => other[name])));
  const link = (user) => html("a", { href: `#${encodeURIComponent(user)}` }, user);
  const table = html(
    "table",
    {},
    html("tr", {}, ...["user", ...columns].map((name) => html("th", {}, name))),
    ...neighbors.map((row) => html("tr", {}, html("td", {}, link(row.neighbor)), ...columns.map((name) => cell(row, name)))),
  );
  return columns.includes("trust") ? [table] : [note("Trust and capability come with --method dynamic-neighbors."), table];
}

async function show() {
  const mine = ++turn;
  const user = decodeURIComponent(location.hash.slice(1)) || String((await call("users?n=1")).users[0]);
  const neighbors = call(about(user, "neighbors")).catch((error) => ({ problem: error.message }));
  const paths = ["health", about(user, "history?n=1000"), about(user, "recommendations")];
  const [health, history, { items }] = await Promise.all(paths.map((path) => call(path)));
  if (mine !== turn) return;
  const before = shown.user === user ? shown.ranks : null;
  shown = { user, ranks: new Map(items.map((row) => [row.item, row.rank])), events: history.events };
  scale = health.scale;
  const sizes = ["users", "items", "events"].map((name) => `${health[name].toLocaleString()} ${name}`);
  $("health").textContent = [health.method, ...sizes, ...health.failing.map((job) => `${job} is failing`), ""].join(" · ");
  $("unlock").hidden = true;
  $("user").value = user;
  Object.assign($("rating"), { hidden: !scale, min: scale?.[0], max: scale?.[1] });
  drawHistory(history);
  $("list").replaceChildren(...(items.length ? items.map((row) => listed(user, row, before)) : [note("Nothing is left to list.")]));
  const table = neighborTable(await neighbors);
  if (mine === turn) $("neighbors").replaceChildren(...table);
}

async function add(item, rating) {
  await call("events", [{ user: shown.user, item, rating }]);
  await show();
}

async function addTyped() {
  const text = $("item").value.trim();
  const { items } = await call(`items?n=1000&q=${encodeURIComponent(text)}`);
  const found = items.find((row) => String(row.item) === text) ?? items.find((row) => row.title === text);
  if (!found && items.length !== 1) throw new Error(`${items.length ? "Several items match" : "No item matches"} “${text}”. Pick one from the suggestions.`);
  await add((found ?? items[0]).item, $("rating").value === "" ? undefined : $("rating").valueAsNumber);
  $("add").reset();
}

function suggest(field, kind, option) {
  const fill = async () => {
    const found = await call(`${kind}?q=${encodeURIComponent(field.value)}`).catch(() => ({ [kind]: [] }));
    $(kind).replaceChildren(...found[kind].map((row) => html("option", option(row))));
  };
  field.oninput = field.onfocus = fill;
}

suggest($("user"), "users", (user) => ({ value: user }));
suggest($("item"), "items", (row) => ({ value: row.item, label: named(row) }));
$("pick").onsubmit = reporting(() => (location.hash = encodeURIComponent($("user").value)));
$("add").onsubmit = reporting(addTyped);
$("unlock").onsubmit = onhashchange = reporting(show);
onresize = drawTimeline;
reporting(show)();
