// The daemon's routes, and the page's own addresses. All are relative, so a proxy may move them.

export function withQuery(path, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  return query.toString() ? `${path}?${query}` : path;
}

export class Refusal extends Error {}

export async function get(route, parameters) {
  const response = await fetch(withQuery(`api/${route}`, parameters), {
    signal: AbortSignal.timeout(30_000),
  });
  const body = await response.json();
  if (response.status >= 500) throw new Error(body.error);
  if (!response.ok) throw new Refusal(body.error);
  return body;
}

export function viewAddress(view, parameters) {
  return withQuery(`#/${view}`, parameters);
}

export function problemAddress(row) {
  return viewAddress("problem", { device: row.device, problem: row.id });
}
