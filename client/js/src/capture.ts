/** Stand between an OpenAI client and its `fetch`, and choose a listener for each reply. */

import { type SessionCall, StreamListener, sessionListener } from "./agent-sessions.js";
import type { Follower } from "./follower.js";
import { parse, text } from "./json.js";
import type { Log } from "./log.js";
import { CompletionListener, ResponseListener } from "./model-calls.js";
import type { Entry } from "./records.js";
import { type Service, Unreadable } from "./saved-state.js";
import { isStream, type Listener, tap } from "./tap.js";
import { retryAfter } from "./waiting.js";

const SESSIONS = /^(?<root>.*\/agents\/sessions)(?:\/(?<id>[^/]+)(?<events>\/events)?)?$/;
const RESPONSES = /\/responses(?:\/compact|\/(?!input_tokens)(?<id>[^/]+)(?:\/cancel)?)?$/;
const COMPLETIONS = /\/chat\/completions$/;

export type Fetch = typeof fetch;

export interface Recorder {
  put(entry: Entry): void;
  follower: Follower;
  log: Log;
  closed(): boolean;
  namedSession(): string | undefined;
  /** The tracing processor reports the model call that is being made. */
  traced(): boolean;
}

interface Watch {
  before?: Promise<void>;
  listener?(response: Response): Listener | undefined;
}

const originals = new WeakMap<Fetch, Fetch>();

export function capturing(given: Fetch, recorder: Recorder): Fetch {
  const inner = originals.get(given) ?? given; // A client that is captured twice is recorded once.
  const { log } = recorder;
  const captured: Fetch = async (input, init) => {
    const watch = recorder.closed()
      ? undefined
      : log.logErrors(() => watchFor(String(input), init ?? {}, inner, recorder));
    if (watch?.before) await watch.before;
    const response = await inner(input, init);
    const listener = response.ok && log.logErrors(() => watch?.listener?.(response));
    return (listener && log.logErrors(() => tap(response, listener, log, init?.signal))) || response;
  };
  originals.set(captured, inner);
  return captured;
}

function watchFor(url: string, init: RequestInit, inner: Fetch, recorder: Recorder): Watch | undefined {
  const [address = ""] = url.split("?");
  const { method = "GET" } = init;
  const { put, follower } = recorder;
  const call = { put, request: text(init.body), sentAt: Date.now(), session: recorder.namedSession() };

  const sessions = SESSIONS.exec(address)?.groups;
  if (sessions) {
    const id = decodeURIComponent(sessions.id ?? "");
    if (method === "DELETE") return { before: follower.beforeDelete(id) };
    const follow: SessionCall["follow"] = (id, endedTurn) => {
      if (recorder.closed()) return;
      follower.follow(id, service(inner, `${sessions.root}/${encodeURIComponent(id)}`, init), endedTurn);
    };
    return {
      listener(response) {
        if (isStream(response)) return new StreamListener({ put, follow }, id);
        if (!sessions.events)
          return sessionListener({ put, follow }, call.sentAt, !id && "input" in parse(call.request));
        follow(id);
        return undefined;
      },
    };
  }
  if (method === "DELETE" || recorder.traced()) return undefined;
  if (method === "POST" && COMPLETIONS.test(address)) return { listener: () => new CompletionListener(call) };
  const responses = RESPONSES.exec(address);
  if (!responses) return undefined;
  return { listener: () => new ResponseListener(call, decodeURIComponent(responses.groups?.id ?? "")) };
}

/** Reads with the address, credentials and proxy of the application's own request. */
function service(inner: Fetch, session: string, init: RequestInit): Service {
  const headers = new Headers(init.headers);
  for (const name of ["content-type", "content-length", "idempotency-key"]) headers.delete(name);
  headers.set("accept", "application/json");
  return async (path, signal) => {
    const response = await inner(session + path, { ...init, method: "GET", body: null, headers, signal });
    const body = await response.text();
    if (!response.ok) throw new Unreadable(response.status, retryAfter(response.headers.get("retry-after")));
    return body;
  };
}
