// Requests to the page's server. Paths are relative, so they include the server's access token.

async function requestJson(path, options) {
  let response;
  try {
    response = await fetch(`api/${path}`, options);
  } catch {
    throw new Error("Thermart does not answer");
  }
  if (response.status === 403) throw new Error(await response.text());
  const content = await response.json().catch(() => ({ error: "Thermart met an unexpected error" }));
  if (!response.ok) throw new Error(content.error);
  return content;
}

export const getJson = (path, timeoutMs) => requestJson(path, { signal: timeoutMs && AbortSignal.timeout(timeoutMs) });

export const postJson = (path, body, options = {}) =>
  requestJson(path, { ...options, method: "POST", body: body instanceof Blob ? body : JSON.stringify(body) });

export const toJpegUri = (base64) => `data:image/jpeg;base64,${base64}`;

/**
 * Wrap `action` so that one call runs at a time and only the latest pending call is kept. A browser
 * opens at most six connections to a server, and a stop request must never wait for one.
 */
export function coalesceCalls(action) {
  let pendingArguments = null;
  let isRunning = false;
  return async (...callArguments) => {
    pendingArguments = callArguments;
    if (isRunning) return;
    isRunning = true;
    try {
      while (pendingArguments) {
        const nextArguments = pendingArguments;
        pendingArguments = null;
        await action(...nextArguments);
      }
    } finally {
      isRunning = false;
    }
  };
}
