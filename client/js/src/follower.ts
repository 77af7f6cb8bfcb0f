/** Read the saved state of Agents API sessions in the background, until their usage has settled. */

import { setTimeout as sleep } from "node:timers/promises";
import { type Log, messageOf } from "./log.js";
import { Recent } from "./recent.js";
import { type Entry, gap } from "./records.js";
import { SavedState, type Service, Unreadable } from "./saved-state.js";
import { pauseAfter, within } from "./waiting.js";

const MAX_SESSIONS = 1000;
const USAGE_WAIT = 120_000;
const MAX_TURN = 3_600_000;
const DELETE_WAIT = 15_000;
const READ_TIMEOUT = 10_000;
const UNSETTLED = "The client had to stop before the session's usage had settled, so its counts may be too low.";

interface Job {
  state: SavedState;
  service: Service;
  /** When it was last asked for. */
  since: number;
  /** It was asked for again since the last reading began. */
  stale: boolean;
  /** Called when there is no usage to wait for, though a turn may be running. */
  waiters: (() => void)[];
  quiet: boolean;
  stop: AbortController;
}

export class Follower {
  readonly #states = new Recent<SavedState>(MAX_SESSIONS);
  readonly #jobs = new Map<string, Job>();

  constructor(
    private readonly put: (entry: Entry) => void,
    private readonly log: Log,
    private readonly settleTime: number,
  ) {}

  follow(id: string, service: Service, endedTurn = ""): void {
    const earlier = this.#jobs.get(id);
    const state = earlier?.state ?? this.#states.get(id) ?? new SavedState(id, this.put, this.settleTime);
    this.#states.set(id, state);
    if (endedTurn) state.seenToEnd = endedTurn;
    const asked = { service, since: Date.now(), stale: true, quiet: false };
    if (earlier) {
      Object.assign(earlier, asked);
    } else {
      const job = { ...asked, state, waiters: [], stop: new AbortController() };
      this.#jobs.set(id, job);
      void this.#run(id, job);
    }
  }

  async settled(): Promise<true> {
    await Promise.all([...this.#jobs.values()].map(quiet));
    return true;
  }

  /** Deletion destroys the usage and the subagents' work. */
  async beforeDelete(id: string): Promise<void> {
    const job = this.#jobs.get(id);
    if (!job) return;
    await within(DELETE_WAIT, quiet(job));
    this.#stop(id, job, job.quiet ? "" : UNSETTLED);
  }

  stop(): void {
    for (const [id, job] of this.#jobs) this.#stop(id, job, job.quiet ? "" : UNSETTLED);
  }

  async #run(id: string, job: Job): Promise<void> {
    const { signal } = job.stop;
    for (let round = 1; !signal.aborted; round++) {
      let trouble = UNSETTLED;
      let pause = pauseAfter(round, job.quiet ? 5_000 : 2_000);
      try {
        job.stale = false;
        await job.state.read((path) => get(job, path));
        job.quiet = !job.stale && !job.state.awaiting;
        if (job.quiet && !job.state.running) return this.#stop(id, job, "");
        if (job.quiet) release(job);
      } catch (error) {
        trouble = `The session's saved state could not be read: ${messageOf(error)}.`;
        if (error instanceof Unreadable && error.lasting) return this.#stop(id, job, trouble);
        if (error instanceof Unreadable) pause = Math.max(pause, error.wait);
      }
      if (Date.now() - job.since > (job.state.running ? MAX_TURN : USAGE_WAIT)) return this.#stop(id, job, trouble);
      await sleep(pause, undefined, { ref: false });
    }
  }

  #stop(id: string, job: Job, trouble: string): void {
    if (job.stop.signal.aborted) return;
    job.stop.abort();
    this.#jobs.delete(id);
    if (trouble) {
      job.state.stopAwaiting();
      this.log.warn(`${id}: ${trouble}`);
      this.put(gap(id, trouble, { from: job.since }));
    }
    release(job);
  }
}

/** `AbortSignal.any` can lose a time-out to the garbage collector, and a read that hangs keeps the process alive. */
async function get(job: Job, path: string): Promise<string> {
  job.stop.signal.throwIfAborted();
  const reading = new AbortController();
  const abort = () => reading.abort();
  const timer = setTimeout(abort, READ_TIMEOUT).unref();
  job.stop.signal.addEventListener("abort", abort);
  try {
    return await job.service(path, reading.signal);
  } finally {
    clearTimeout(timer);
    job.stop.signal.removeEventListener("abort", abort);
  }
}

function quiet(job: Job): Promise<void> {
  return new Promise((resolve) => (job.quiet ? resolve() : job.waiters.push(resolve)));
}

function release(job: Job): void {
  for (const resolve of job.waiters.splice(0)) resolve();
}
