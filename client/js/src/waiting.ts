/** Pauses and deadlines, in milliseconds. */

export const MAX_TIMER = 2 ** 31 - 1;

export function pauseAfter(failures: number, longest: number): number {
  return Math.min(100 * 2 ** failures, longest);
}

/** The promise's value, or undefined if time runs out. It keeps the process alive until then. */
export async function within<T>(timeout: number, promise: Promise<T>): Promise<T | undefined> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<undefined>((resolve) => {
    timer = setTimeout(() => resolve(undefined), Math.min(Math.max(timeout, 0), MAX_TIMER));
  });
  try {
    return await Promise.race([promise, late]);
  } finally {
    clearTimeout(timer);
  }
}

/** 0 if the header is absent or unreadable. */
export function retryAfter(header: string | null | undefined): number {
  const wait = Number(header ?? "") * 1000 || Date.parse(header ?? "") - Date.now();
  return wait > 0 ? Math.min(wait, 3_600_000) : 0;
}
