import { appendFileSync, readFileSync, renameSync, rmSync, unlinkSync, writeFileSync } from "node:fs";

/** The failpoint at which a process killed itself. */
export interface FailpointCrash {
  failpoint: string;
  pid: number;
}

/** Returns the result of a file operation, or undefined if the file does not exist. */
function ignoreMissingFile<Result>(operation: () => Result): Result | undefined {
  try {
    return operation();
  } catch (error) {
    if (error instanceof Error && "code" in error && error.code === "ENOENT") return undefined;
    throw error;
  }
}

function readJsonFile<Value>(path: string): Value | undefined {
  return ignoreMissingFile(() => JSON.parse(readFileSync(path, "utf8")));
}

function writeJsonFileAtomically(path: string, value: unknown): void {
  writeFileSync(`${path}.tmp`, JSON.stringify(value));
  renameSync(`${path}.tmp`, path);
}

/**
 * Coordinates failpoints between the harness and Berth's processes, through files. The harness requests one crash by
 * creating the file at `path`. The process that deletes that file records the failpoint and kills itself.
 */
export class FailpointController {
  readonly path: string;
  readonly #crashPath: string;
  readonly #reachedPath: string;
  /** The failpoints that this process has appended to `#reachedPath`. */
  readonly #reportedFailpoints = new Set<string>();

  constructor(path: string) {
    this.path = path;
    this.#crashPath = `${path}.crash`;
    this.#reachedPath = `${path}.reached`;
  }

  /** Requests a crash at the next failpoint that is not in `excludedFailpoints`. */
  requestCrash(excludedFailpoints: Iterable<string>): void {
    rmSync(this.#crashPath, { force: true });
    writeJsonFileAtomically(this.path, [...excludedFailpoints]);
  }

  /** Deletes the pending crash request. Returns true for the one caller, in any process, that deleted it. */
  takeCrashRequest(): boolean {
    const deleteRequest = () => {
      unlinkSync(this.path);
      return true;
    };
    return ignoreMissingFile(deleteRequest) ?? false;
  }

  /** Returns the crash that followed the latest request, if it has happened. */
  findCrash(): FailpointCrash | undefined {
    return readJsonFile(this.#crashPath);
  }

  /** Returns every failpoint that a process has reached. */
  listReachedFailpoints(): string[] {
    const lines = ignoreMissingFile(() => readFileSync(this.#reachedPath, "utf8")) ?? "";
    return lines.split("\n").filter(Boolean);
  }

  /** Runs inside a Berth process. Records `failpoint`, and kills the process if a crash is requested for it. */
  reachFailpoint(failpoint: string): void {
    if (!this.#reportedFailpoints.has(failpoint)) appendFileSync(this.#reachedPath, `${failpoint}\n`);
    this.#reportedFailpoints.add(failpoint);
    const excludedFailpoints = readJsonFile<string[]>(this.path);
    if (!excludedFailpoints || excludedFailpoints.includes(failpoint) || !this.takeCrashRequest()) return;
    writeJsonFileAtomically(this.#crashPath, { failpoint, pid: process.pid } satisfies FailpointCrash);
    process.kill(process.pid, "SIGKILL");
  }
}
