/** Where trouble goes, since capture never throws into the application. */

export type Warn = (message: string) => void;

export class Log {
  readonly #warn: Warn;

  constructor(warn: Warn = (message) => console.warn(`watchbill: ${message}`)) {
    this.#warn = warn;
  }

  warn(message: string): void {
    try {
      Promise.resolve(this.#warn(message)).catch(() => {});
    } catch {
      // A logger that fails has nowhere to be reported.
    }
  }

  logErrors<T>(work: () => T): T | undefined {
    try {
      return work();
    } catch (error) {
      this.warn(`Something could not be captured: ${messageOf(error)}`);
      return undefined;
    }
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
