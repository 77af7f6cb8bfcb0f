/** Send the traces of `@openai/agents` to Watchbill. */

import { type Json, mapping } from "./json.js";
import type { Log } from "./log.js";
import { Recent } from "./recent.js";
import { type Entry, envelope, withoutSecrets } from "./records.js";
import { currentContext, type Span, type Trace } from "./sdk.js";
import { isModelCall, TracedRun } from "./traced-run.js";

/** The SDK leaves some traces open for good, and resumes others after their end. */
const MAX_TRACES = 10_000;

/** Fits the SDK's `TracingProcessor`. */
export interface TracingProcessor {
  onTraceStart(trace: Trace): Promise<void>;
  onTraceEnd(trace: Trace): Promise<void>;
  onSpanStart(span: Span): Promise<void>;
  onSpanEnd(span: Span): Promise<void>;
  shutdown(timeout?: number): Promise<void>;
  forceFlush(): Promise<void>;
}

export class Processor implements TracingProcessor {
  readonly #runs = new Recent<TracedRun>(MAX_TRACES);

  constructor(
    private readonly put: (entry: Entry) => void,
    private readonly log: Log,
    private readonly flush: (timeout?: number) => Promise<unknown>,
    private readonly finish: (timeout?: number) => Promise<unknown>,
  ) {}

  /** Whether the request being sent is a model call whose span this processor will send. */
  get reporting(): boolean {
    const { span } = currentContext();
    return isModelCall(mapping(span?.spanData)) && this.#runs.has(span?.traceId ?? "");
  }

  /** Note that the current call is put to Watchbill, and return the name of its agent. */
  asking(input: string): string | undefined {
    const { span } = currentContext();
    return span && this.#runs.get(span.traceId)?.asking(span.spanId, input);
  }

  async onTraceStart(trace: Trace): Promise<void> {
    this.log.logErrors(() => this.#mark(trace, false));
  }

  async onTraceEnd(trace: Trace): Promise<void> {
    this.log.logErrors(() => this.#mark(trace, true));
  }

  async onSpanStart(span: Span): Promise<void> {
    this.log.logErrors(() => {
      const exported = span.toJSON();
      if (!exported) return;
      const run = this.#runs.get(span.traceId) ?? this.#resume(span.traceId);
      this.#runs.set(span.traceId, run);
      this.#send(run, run.enter(mapping(exported), mapping(span.spanData)));
    });
  }

  async onSpanEnd(span: Span): Promise<void> {
    this.log.logErrors(() => {
      const run = this.#runs.get(span.traceId);
      if (!run) return;
      this.#send(run, run.leave(mapping(span.toJSON()), mapping(span.spanData)));
      if (run.isOver) {
        run.ended = true;
        this.#send(run, [run.export()]);
      }
    });
  }

  async forceFlush(): Promise<void> {
    await this.flush();
  }

  async shutdown(timeout?: number): Promise<void> {
    await this.finish(timeout);
  }

  #mark(trace: Trace, ended: boolean): void {
    const exported = trace.toJSON();
    if (!exported) return;
    const run = this.#runs.get(trace.traceId) ?? new TracedRun(mapping(exported));
    this.#runs.set(trace.traceId, Object.assign(run, { trace: exported, ended }));
    this.#send(run, [run.export()]);
  }

  /** A trace that began before this processor was added, or in another process. */
  #resume(id: string): TracedRun {
    const { trace } = currentContext();
    const run = new TracedRun(mapping((trace?.traceId === id && trace.toJSON()) || { object: "trace", id }));
    this.#send(run, [run.export()]);
    run.ended = true; // Its end may not be announced either.
    return run;
  }

  #send(run: TracedRun, records: Json[]): void {
    for (const record of records) {
      const source = JSON.stringify(record, (_, value) => (typeof value === "bigint" ? String(value) : value));
      this.put(envelope({ session_id: run.session }, withoutSecrets(source)));
    }
  }
}
