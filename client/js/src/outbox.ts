/** Queue records in memory, send them in batches, and report what had to be dropped as gaps. */

import { mappings, parse } from "./json.js";
import { type Log, messageOf } from "./log.js";
import { type Entry, gap } from "./records.js";
import { type Server, Unavailable } from "./server.js";
import { pauseAfter } from "./waiting.js";

const BATCH_BYTES = 2 ** 19;
const LINGER = 100;
const MAX_BACK_OFF = 30_000;
const QUEUE_FULL = "The client's queue in memory was full.";
const REFUSED = "Watchbill refused records that the client sent.";

interface Loss {
  session: string;
  reason: string;
  span: { from: number; to: number; dropped: number };
}

export class Outbox {
  readonly #queue: Entry[] = [];
  readonly #losses = new Map<string, Loss>();
  #bytes = 0;
  #failures = 0;
  #notBefore = 0;
  #closed = false;
  #timer: NodeJS.Timeout | undefined;
  #sending: Promise<boolean> | undefined;
  /** How many records it has been given. */
  received = 0;

  constructor(
    private readonly server: Server,
    private readonly log: Log,
    private readonly limit: number,
  ) {}

  put(entry: Entry): void {
    if (this.#closed) return;
    this.received++;
    if (this.#bytes + sizeOf(entry) > this.limit) this.#lose(entry, QUEUE_FULL);
    else this.#enqueue(entry);
    this.#sendIn(LINGER);
  }

  /** Try once to send everything, and return whether Watchbill has it. */
  async flush(): Promise<boolean> {
    await this.#sending;
    return this.#send();
  }

  close(): void {
    const lost = [...this.#losses.values()].reduce((sum, loss) => sum + loss.span.dropped, this.#queue.length);
    if (lost && !this.#closed) this.log.warn(`Watchbill had not taken ${count(lost)} when the client stopped.`);
    this.#closed = true;
    clearTimeout(this.#timer);
  }

  #enqueue(entry: Entry): void {
    this.#queue.push(entry);
    this.#bytes += sizeOf(entry);
  }

  #sendIn(delay: number): void {
    if (!this.#closed) this.#timer ??= setTimeout(() => this.#send(), delay).unref();
  }

  #send(): Promise<boolean> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#sending ??= this.#drain().then((delivered) => {
      this.#sending = undefined;
      clearTimeout(this.#timer);
      this.#timer = undefined;
      const backOff = pauseAfter(this.#failures, MAX_BACK_OFF) * (0.5 + Math.random() / 2);
      if (this.#queue.length || this.#losses.size) this.#sendIn(Math.max(backOff, this.#notBefore - Date.now()));
      return delivered;
    });
    return this.#sending;
  }

  async #drain(): Promise<boolean> {
    if (this.#closed || Date.now() < this.#notBefore) return !this.#queue.length && !this.#losses.size;
    try {
      await this.#sendQueued();
      for (const { session, reason, span } of this.#losses.values()) this.#enqueue(gap(session, reason, span));
      if (this.#losses.size) {
        this.#losses.clear();
        await this.#sendQueued();
      }
      this.#failures = 0;
      return true;
    } catch (error) {
      this.#notBefore = Date.now() + (error instanceof Unavailable ? error.wait : 0);
      if (!this.#failures++) this.log.warn(`Records for Watchbill are being kept in memory, as ${messageOf(error)}.`);
      return false;
    }
  }

  /** Only those that are there now, so that a busy application cannot keep a flush from ending. */
  async #sendQueued(): Promise<void> {
    for (let left = this.#queue.length; left > 0 && !this.#closed; ) {
      const batch = this.#nextBatch();
      for (const entry of await this.#post(batch)) this.#lose(entry, REFUSED);
      for (const entry of this.#queue.splice(0, batch.length)) this.#bytes -= sizeOf(entry);
      left -= batch.length;
    }
  }

  #nextBatch(): Entry[] {
    let size = 0;
    const end = this.#queue.findIndex((entry, index) => {
      size += sizeOf(entry);
      return index > 0 && size > BATCH_BYTES;
    });
    return this.#queue.slice(0, end < 0 ? undefined : end);
  }

  /** Return the entries that Watchbill will never take. */
  async #post(batch: Entry[]): Promise<Entry[]> {
    const body = batch.map((entry) => entry.lines).join("");
    const headers = { "Content-Type": "application/jsonl" };
    const reply = await this.server.request("POST", "/events", { body, headers, background: true });
    if (reply.status === 413) {
      const half = batch.length >> 1;
      return half ? [...(await this.#post(batch.slice(0, half))), ...(await this.#post(batch.slice(half)))] : batch;
    }
    const { refused } = parse(reply.body);
    // A proxy's own 200 or 400 says nothing about the records.
    if ([200, 400].includes(reply.status) && Array.isArray(refused)) {
      if (!refused.length) return [];
      this.log.warn(`Watchbill refused ${count(refused.length)}. The first: ${mappings(refused)[0]?.reason}`);
      const byLine = batch.flatMap((entry) => entry.lines.match(/\n/g)?.map(() => entry) ?? []);
      return mappings(refused).flatMap(({ line }) => byLine[Number(line) - 1] ?? []);
    }
    if ([401, 403].includes(reply.status)) {
      throw new Unavailable(
        `it refused the key (${reply.status}), which must be current and have the \`ingest\` scope`,
      );
    }
    throw new Unavailable(`its address answered ${reply.status}`, reply.wait);
  }

  #lose({ session, at }: Entry, reason: string): void {
    if (!session) return;
    const key = `${session} ${reason}`;
    const { from, to, dropped } = this.#losses.get(key)?.span ?? { from: at, to: at, dropped: 0 };
    const span = { from: Math.min(from, at), to: Math.max(to, at), dropped: dropped + 1 };
    this.#losses.set(key, { session, reason, span });
    if (!dropped) this.log.warn(`Records of ${session} were dropped. ${reason}`);
  }
}

function sizeOf(entry: Entry): number {
  return Buffer.byteLength(entry.lines);
}

function count(records: number): string {
  return records === 1 ? "1 record" : `${records} records`;
}
