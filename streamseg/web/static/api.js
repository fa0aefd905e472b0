// The API client. Every request has a timeout, so that an unresponsive service is detected.

const DEFAULT_TIMEOUT_MILLISECONDS = 4000;
const POST_TIMEOUT_MILLISECONDS = 15_000;

export class HttpError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const getStreamPath = (name) => `api/streams/${encodeURIComponent(name)}`;

export async function sendRequest(path, options, timeoutMilliseconds = DEFAULT_TIMEOUT_MILLISECONDS) {
  const response = await fetch(path, {
    cache: "no-store",
    signal: AbortSignal.timeout(timeoutMilliseconds),
    ...options,
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new HttpError(response.status, error ?? `the service returned status ${response.status}`);
}

export const getJson = async (path, timeoutMilliseconds) => (await sendRequest(path, {}, timeoutMilliseconds)).json();

export const postJson = (path, body) =>
  sendRequest(
    path,
    { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) },
    POST_TIMEOUT_MILLISECONDS,
  );

export const describeError = (error) => (error instanceof HttpError ? error.message : "the service did not respond");
