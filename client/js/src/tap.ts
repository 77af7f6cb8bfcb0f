/** Watch a reply as the application reads it, without reading ahead. */

import { type Json, parse } from "./json.js";
import type { Log } from "./log.js";

export interface Listener {
  /** One event of a stream, or the whole of any other reply. */
  hear(source: string, record: Json): void;
  end(): void;
}

export function isStream(response: Response): boolean {
  return (response.headers.get("content-type") ?? "").toLowerCase().startsWith("text/event-stream");
}

export function tap(response: Response, listener: Listener, log: Log, signal?: AbortSignal | null): Response {
  if (!response.body) return response;
  const reader = response.body.getReader();
  const decoder = new TextDecoder();
  const splitter = isStream(response) ? new EventSplitter() : new WholeBody();
  let ended = false;

  const hear = (sources: string[]) => {
    for (const source of sources) {
      const record = parse(source);
      if (Object.keys(record).length) log.logErrors(() => listener.hear(source, record));
    }
  };
  const end = () => {
    if (ended) return;
    ended = true;
    signal?.removeEventListener("abort", end);
    hear(splitter.end());
    log.logErrors(() => listener.end());
  };
  signal?.addEventListener("abort", end);

  const body = new ReadableStream<Uint8Array>(
    {
      async pull(controller) {
        const { done, value } = await reader.read().catch((error) => {
          end();
          throw error;
        });
        if (done) {
          end();
          return controller.close();
        }
        if (!ended) log.logErrors(() => hear(splitter.feed(decoder.decode(value, { stream: true }))));
        controller.enqueue(value);
      },
      cancel(reason) {
        end();
        return reader.cancel(reason);
      },
    },
    { highWaterMark: 0 },
  );
  const { url, redirected } = response;
  return Object.defineProperties(new Response(body, response), {
    url: { value: url },
    redirected: { value: redirected },
  });
}

class WholeBody {
  #content = "";

  feed(chunk: string): string[] {
    this.#content += chunk;
    return [];
  }

  end(): string[] {
    return [this.#content];
  }
}

/** Gives the data of each server-sent event, wherever the chunks are cut. */
export class EventSplitter {
  #line = "";
  #data: string[] = [];
  #afterReturn = false;

  feed(chunk: string): string[] {
    if (!chunk) return [];
    const pieces = (this.#afterReturn ? chunk.replace(/^\n/, "") : chunk).split(/\r\n|\r|\n/);
    this.#afterReturn = chunk.endsWith("\r");
    pieces[0] = this.#line + pieces[0];
    this.#line = pieces.pop() ?? "";
    const events = [];
    for (const line of pieces) {
      if (line.startsWith("data:")) this.#data.push(line.slice(5).trimStart());
      else if (!line && this.#data.length) events.push(this.#data.splice(0).join("\n"));
    }
    return events;
  }

  end(): string[] {
    this.#afterReturn = false;
    return this.feed("\n\n");
  }
}
