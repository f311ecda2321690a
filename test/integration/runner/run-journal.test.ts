import { readFileSync } from "node:fs";
import { runInShell, SHELLS } from "./shells.ts";

const RUN_COUNT = 40;
const CONCURRENT_START_COUNT = 6;

const RUNNER_SCRIPTS = ["runner", "output", "signals"].map((name) =>
  readFileSync(`sandbox/scripts/${name}.sh`, "utf8"),
);

/** Each function takes a run's name. By default, a run's command appends that name to /tmp/started. */
const TEST_FUNCTIONS = `
  : >/tmp/started
  create_run() { berth_preallocate_runs "/tmp/$1" && berth_create_run "/tmp/$1" "\${2:-echo $1 >>/tmp/started}" ""; }
  start_run() { berth_start_run "/tmp/$1" end 0 merged no / posix 1000 --; }
  wait_for_run() { (exec 8<>"/tmp/$1/alive" 7<"/tmp/$1/alive" 8>&- && cat <&7); }
`;

/** Builds a script that runs `command`, and prints the first `maxBytes` of its recorded output with NUL as `@`. */
const buildOutputScript = (name: string, command: string, maxBytes: number) => `
  create_run ${name} '${command}'; start_run ${name}; wait_for_run ${name}
  while [ -e /tmp/child ]; do sleep 0.01; done
  for attempt in $(seq 500); do grep -qs end /tmp/${name}/out.0 && break; sleep 0.01; done
  berth_print_output /tmp/${name} out 0 | tail -n +2 | head -c ${maxBytes} | tr '\\000' @; echo`;

describe.each(SHELLS)("the runner in $name", (shell) => {
  const getOutputLines = (...scripts: string[]) =>
    runInShell(shell, [...RUNNER_SCRIPTS, TEST_FUNCTIONS, ...scripts])
      .toString()
      .trim()
      .split("\n");

  test("starts a command once when several callers start its run concurrently", () => {
    const names = Array.from({ length: RUN_COUNT }, (_, index) => `run${index}`);
    // The callers block on a FIFO, which releases them all at the same time.
    const scripts = names.map(
      (name) => `
      create_run ${name}; mkfifo /tmp/${name}.barrier
      ${`(: </tmp/${name}.barrier; start_run ${name}) & `.repeat(CONCURRENT_START_COUNT)}
      exec 6>/tmp/${name}.barrier; wait; exec 6>&-; wait_for_run ${name}; start_run ${name}; wait_for_run ${name}`,
    );
    expect(getOutputLines(...scripts, "cat /tmp/started")).toEqual(names);
  });

  test("records short output of each length, followed by the end marker", () => {
    const outputs = Array.from({ length: 12 }, (_, length) => "x".repeat(length));
    const scripts = outputs.map((output, index) =>
      buildOutputScript(`run${index}`, `printf "${output}"; sleep 0.02`, 99),
    );
    expect(getOutputLines(...scripts)).toEqual(outputs.map((output) => `${output}@end`));
  });

  test("retains a command's output when its child writes 30 MB after the command has exited", () => {
    const command = "printf first; : >/tmp/child; (sleep 0.2; head -c 30000000 /dev/zero; rm /tmp/child) &";
    expect(getOutputLines(buildOutputScript("run", command, 9))).toEqual(["first@end"]);
  });

  test("does not start a run that was stopped, or whose state file was deleted or emptied", () => {
    const lines = getOutputLines(`
      for name in intact stopped deleted emptied; do create_run $name; done
      (berth_stop_run /tmp/stopped cancel); rm /tmp/deleted/claim; : >/tmp/emptied/claim
      for name in intact stopped deleted emptied; do
        echo "$name: $(berth_print_state /tmp/$name)"; start_run $name; wait_for_run $name
      done
      cat /tmp/started`);
    expect(lines).toEqual(["intact: unclaimed", "stopped: ", "deleted: ", "emptied: ", "intact"]);
  });
});
