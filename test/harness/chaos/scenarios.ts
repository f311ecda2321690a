/** Generates the sessions that faults are injected into. Each command records its start and end outside the sandbox. */
import { buildInlineFile } from "../../support/session-requests.ts";
import type { SeededRandom } from "./random.ts";

/** The exit code of a command with `failsOnce`. */
export const PLANNED_EXIT_CODE = 7;
export const MOUNTED_FILE_PATH = "/workspace/mounted";
export const STAGE_FILE_PATH = "/staged";

export interface ScenarioCommand {
  stepId: string;
  /** The command prints the numbers from 1 to `lineCount`. */
  lineCount: number;
  failsOnce?: boolean;
  options: { idempotent?: boolean; retries?: number; background?: boolean };
}

export interface Scenario {
  commands: ScenarioCommand[];
  networking: "none" | "unrestricted";
  /** The content of the file resource at `MOUNTED_FILE_PATH`, if there is one. */
  fileContent: string | undefined;
  /** Each step of the cached stage appends one of these lines to `STAGE_FILE_PATH`. */
  stageLines: string[];
}

/** A line that a command appended to its session's file in the host directory. */
export interface CommandRecord {
  type: "start" | "end";
  stepId: string;
  /**
   * The host path of the container's writable layer. It identifies the container, also across restarts. The container's
   * ID is not visible inside it on every engine.
   */
  layerPath: string;
  pid: string;
}

const COMMAND_VARIANTS: Omit<ScenarioCommand, "stepId" | "lineCount">[] = [
  { options: {} },
  { options: { idempotent: true } },
  { options: { background: true } },
  { options: {}, failsOnce: true },
  { options: { retries: 1 }, failsOnce: true },
];

export function generateScenario(random: SeededRandom): Scenario {
  const variants = random.shuffleItems([
    { options: {} },
    random.pickItem(COMMAND_VARIANTS),
    random.pickItem(COMMAND_VARIANTS),
  ]);
  // The largest file exceeds the shell channel's limit, so it is copied over a separate stream.
  const fileLineCount = random.pickItem([0, 0, 10, 20_000]);
  return {
    commands: variants.map((variant, index) => ({
      ...variant,
      stepId: `setup-${index}`,
      lineCount: 1 + random.nextInt(5),
    })),
    networking: random.pickItem(["none", "unrestricted"] as const),
    // The ranges produce a mix of cache hits, partial hits and misses.
    stageLines: random.nextInt(3) === 0 ? [`first-${random.nextInt(20)}`, `second-${random.nextInt(3)}`] : [],
    fileContent: fileLineCount > 0 ? "line\n".repeat(fileLineCount) : undefined,
  };
}

function buildSetupCommand(label: string, { stepId, lineCount, failsOnce, options }: ScenarioCommand) {
  const failedMarker = `/host/${label}.${stepId}.failed`;
  const readyMarker = `/dev/shm/${stepId}`;
  const scriptLines = [
    options.background && `rm -f ${readyMarker}`,
    "layer=$(grep ' / / ' /proc/self/mountinfo | grep -o 'upperdir=[^,]*')",
    `echo "start ${stepId} \${layer#*=} $$" >>/host/${label}`,
    `for line in $(seq ${lineCount}); do echo $line; sleep 0.25; done`,
    `dd if=/dev/zero of=/tmp/${stepId} bs=64k count=8 status=none`,
    failsOnce && `[ -e ${failedMarker} ] || { touch ${failedMarker}; exit ${PLANNED_EXIT_CODE}; }`,
    `echo "end ${stepId} \${layer#*=} $$" >>/host/${label}`,
    options.background && `touch ${readyMarker}; exec sleep 3600`,
  ];
  return {
    command: scriptLines.filter(Boolean).join("\n"),
    ...options,
    ...(options.background && { ready_check: { command: `test -e ${readyMarker}`, timeout_seconds: 600 } }),
  };
}

/** Builds the session request. `label` is the session's title, and the name of its file in the host directory. */
export function buildScenarioRequest(
  label: string,
  { commands, networking, fileContent, stageLines }: Scenario,
  image: string,
  hostMount: object,
) {
  return {
    title: label,
    resources: [hostMount, ...(fileContent ? [buildInlineFile(MOUNTED_FILE_PATH, fileContent)] : [])],
    config: {
      image,
      dockerfile_commands: stageLines.map(
        (line) => `RUN printf ${line} >>${STAGE_FILE_PATH}; sleep 0.25; echo >>${STAGE_FILE_PATH}`,
      ),
      networking: { type: networking },
      setup_commands: commands.map((command) => buildSetupCommand(label, command)),
    },
  };
}

export function parseCommandRecord(line: string): CommandRecord {
  const [type, stepId = "", layerPath = "", pid = ""] = line.split(" ");
  return { type: type === "end" ? "end" : "start", stepId, layerPath, pid };
}
