/**
 * Adds failpoints to the API and the worker. It is loaded with `node --import`, so the product needs no hooks. There is
 * a failpoint between each side effect and its record: before and after each commit, and after each request that
 * changes the engine, a sandbox or the gateway.
 *
 * The patterns below match SQL and protocol text in the product. The report counts the failpoints of each type, and
 * test/integration/crash/chaos.test.ts fails if a pattern no longer matches.
 */
import { subscribe } from "node:diagnostics_channel";
import type { ClientRequest } from "node:http";
import { Socket } from "node:net";
import { DatabaseSync, type SQLInputValue } from "node:sqlite";
import { Context } from "@temporalio/activity";
import { FailpointController } from "./failpoints.ts";

/** Captures the table of a write and, for an update, its first column. */
const SQL_WRITE_PATTERN = /^(?:insert into|update|delete from) "(\w+)"(?: set "(\w+)")?/;
/** The row lock that every session change takes, and the tables that belong to no session. */
const IGNORED_WRITE_PATTERN = /^(sessions\.revision|locks|hosts|workers|installation|kysely_\w+)$/;
/** The query that reads a step's input. Its second parameter is the step's ID. */
const STEP_INPUT_QUERY_PREFIX = 'select "input" from "step_inputs"';
/** Captures the shell function of a request on a sandbox's channel, unless the function only reads. */
const SANDBOX_REQUEST_PATTERN =
  /^[({] ?'(berth_(?!print_(?:account|exports|output|state)|notify_on_exit|is_disk_full)\w+)'/;
/** Matches a policy update. `order` is the gateway protocol's key for a command. */
const GATEWAY_REQUEST_PATTERN = /^\{"id":\d+,"order":\{"type":"(policy)"/;
const MAX_MATCHED_BYTES = 64;

const failpoints = new FailpointController(process.env.CHAOS_FAILPOINT_FILE ?? "");

/** The current step of each activity, without its index. One activity can run several steps. */
const stepNamesByActivity = new WeakMap<Context, string>();

function findActivityContext(): Context | undefined {
  try {
    return Context.current();
  } catch {
    // `Context.current` throws outside an activity.
    return undefined;
  }
}

/** Returns the first part of a failpoint's name: the current step, activity type or `berth` subcommand. */
function getCallerName(): string {
  const context = findActivityContext();
  return context ? (stepNamesByActivity.get(context) ?? context.info.activityType) : (process.argv[2] ?? "");
}

function instrumentCommits(): void {
  const { prepare } = DatabaseSync.prototype;
  let writeTargets = new Set<string>();
  DatabaseSync.prototype.prepare = function (this: DatabaseSync, sql, options) {
    const statement = prepare.call(this, sql, options);
    const addFailpoints =
      <Result>(execute: (...values: SQLInputValue[]) => Result) =>
      (...values: SQLInputValue[]) => {
        const context = sql.startsWith(STEP_INPUT_QUERY_PREFIX) && findActivityContext();
        if (context) stepNamesByActivity.set(context, `step ${String(values[1]).replace(/-\d+/, "")}`);
        const target = SQL_WRITE_PATTERN.exec(sql)?.slice(1).filter(Boolean).join(".");
        if (!this.isTransaction) writeTargets = new Set();
        if (target && !IGNORED_WRITE_PATTERN.test(target)) writeTargets.add(target);
        const isCommit = !this.isTransaction || sql === "commit";
        if (!isCommit || writeTargets.size === 0) return execute.apply(statement, values);

        const commitName = `the commit of ${[...writeTargets].join(", ")}`;
        failpoints.reachFailpoint(`${getCallerName()}: before ${commitName}`);
        const result = execute.apply(statement, values);
        failpoints.reachFailpoint(`${getCallerName()}: after ${commitName}`);
        return result;
      };
    return Object.assign(statement, { run: addFailpoints(statement.run), all: addFailpoints(statement.all) });
  };
}

function instrumentEngineRequests(): void {
  subscribe("http.client.request.start", (message) => {
    const { request } = message as { request: ClientRequest };
    if (request.method === "GET") return;
    const route = request.path.replace(/\?.*/, "").replace(/[0-9a-f]{64}|berth-[\w-]+/, "ID");
    const failpoint = `${getCallerName()}: after ${request.method} ${route}`;
    request.prependOnceListener("response", () => failpoints.reachFailpoint(failpoint));
  });
}

function instrumentSocketWrites(): void {
  const write = Socket.prototype.write;
  Socket.prototype.write = function (this: Socket, ...args: Parameters<typeof write>) {
    const result = write.apply(this, args);
    const prefix = Buffer.from(args[0].slice(0, MAX_MATCHED_BYTES)).toString();
    const requestName = (SANDBOX_REQUEST_PATTERN.exec(prefix) ?? GATEWAY_REQUEST_PATTERN.exec(prefix))?.[1];
    if (requestName) failpoints.reachFailpoint(`${getCallerName()}: after sending ${requestName}`);
    return result;
  } as typeof write;
}

instrumentCommits();
instrumentEngineRequests();
instrumentSocketWrites();
