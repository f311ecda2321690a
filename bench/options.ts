/** The command line of `npm run bench`. */
import { parseArgs } from "node:util";

export const PEER_NAMES = ["devcontainer", "testcontainers", "dockerode"] as const;
export type PeerName = (typeof PEER_NAMES)[number];

export interface Options {
  names: string[];
  rounds: number | undefined;
  peers: PeerName[];
  temporal: "tuned" | "stock";
  database: "sqlite" | "postgres";
  small: boolean;
}

export const OPTIONS_HELP = `  --rounds N                   the number of timed iterations; each benchmark has its own default
  --peers A,B                  a subset of ${PEER_NAMES.join(", ")}; or none
  --temporal tuned|stock       the Temporal server's settings: those of berth dev (default), or Temporal's own
  --database sqlite|postgres   Berth's store; SQLite by default
  --small                      small inputs and one iteration, to check that the benchmarks run`;

function parseChoice<Choice extends string>(optionName: string, choices: readonly Choice[], value: string): Choice {
  const choice = choices.find((candidate) => candidate === value);
  if (!choice) throw new Error(`${optionName} must be one of ${choices.join(", ")}, not "${value}".`);
  return choice;
}

export function parseOptions(args: string[], knownNames: string[]): Options {
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      rounds: { type: "string" },
      peers: { type: "string", default: PEER_NAMES.join() },
      temporal: { type: "string", default: "tuned" },
      database: { type: "string", default: "sqlite" },
      small: { type: "boolean", default: false },
    },
  });
  if (values.rounds !== undefined && !/^[1-9]\d*$/.test(values.rounds))
    throw new Error("--rounds must be a positive integer.");
  return {
    names: positionals.map((name) => parseChoice("A benchmark's name", knownNames, name)),
    rounds: values.rounds === undefined ? undefined : Number(values.rounds),
    peers:
      values.peers === "none" ? [] : values.peers.split(",").map((peer) => parseChoice("--peers", PEER_NAMES, peer)),
    temporal: parseChoice("--temporal", ["tuned", "stock"], values.temporal),
    database: parseChoice("--database", ["sqlite", "postgres"], values.database),
    small: values.small,
  };
}
