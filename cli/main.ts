#!/usr/bin/env node
/** Defines the `berth` command line. Each command's module is imported only when it runs, to keep start-up fast. */
import { readFileSync } from "node:fs";
import { Argument, Command, InvalidArgumentError, Option } from "commander";
import { getAssetPath } from "../platform/assets.ts";
import { EXIT_CODES } from "./exit-codes.ts";

const importEnvCommands = () => import("./commands/env.ts");
const importHostCommands = () => import("./commands/hosts.ts");
const importKeyCommands = () => import("./commands/keys.ts");
const importServeCommands = () => import("./commands/serve.ts");
const importSessionCommands = () => import("./commands/sessions.ts");
const importSetupCommands = () => import("./commands/setup.ts");

function parseNonNegativeInteger(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError("It must be a non-negative integer.");
  return Number(text);
}

let isJsonOutput = false;

const program = new Command("berth")
  .description("Provisions sandboxes for AI agents.")
  .version(JSON.parse(readFileSync(getAssetPath("../package.json"), "utf8")).version)
  .enablePositionalOptions()
  .hook("preAction", (_, command) => {
    isJsonOutput = command.opts().json;
  })
  .addHelpText(
    "after",
    "\nExit codes: 0 success, 1 failed or rejected, 2 invalid usage or file, 3 uncertain, 4 Berth unavailable, 130 Ctrl-C.",
  )
  .showHelpAfterError("Add --help for usage.")
  .exitOverride((error) => process.exit(error.exitCode === 0 ? EXIT_CODES.ok : EXIT_CODES.usage));

/** Adds a command that accepts `--json`. */
const addJsonCommand = (usage: string, description: string, parent = program) =>
  parent.command(usage).description(description).option("--json", "print JSON");

/** Adds a command that reads a spec file, which may refer to local directories to upload. */
const addSpecFileCommand = (usage: string, description: string, parent = program) =>
  addJsonCommand(usage, description, parent).option("--no-git", "exclude .git from uploaded directories");

program.commandsGroup("Run Berth:");
program
  .command("setup")
  .description("download the Temporal CLI and build the two images that berth dev requires")
  .action(async () => (await importSetupCommands()).installPrerequisites());
program
  .command("dev")
  .description("run the API, a worker and a Temporal dev server on this machine")
  .action(async () => {
    await (await importSetupCommands()).prepareForDev();
    await (await importServeCommands()).runDevCommand();
  });
program
  .command("api")
  .description("run the HTTP API")
  .action(async () => (await importServeCommands()).runApiCommand());
program
  .command("worker")
  .description("run a worker for the engine at DOCKER_HOST")
  .action(async () => (await importServeCommands()).runWorkerCommand());
addJsonCommand("doctor", "check the installation, and print how to fix each problem").action(async (options) =>
  (await import("./commands/doctor.ts")).runDoctorCommand(options),
);

program.commandsGroup("Start a session:");
addSpecFileCommand("up [file]", "start a session from a YAML or JSON file, a devcontainer.json or a project directory")
  .option("--env <name>", "the environment to use, by name or ID")
  .option("-d, --detach", "print the session ID without waiting for setup")
  .action(async (file, options) => (await import("./commands/up.ts")).startSessionCommand(file, options));
addJsonCommand("wait <session>", "show a session's steps until its setup ends").action(async (id, options) =>
  (await import("./commands/wait.ts")).waitForSessionCommand(id, options),
);
addSpecFileCommand("validate [file]", "validate a file without a server, and print its plan").action(
  async (file, options) => (await import("./commands/validate.ts")).validateFileCommand(file, options),
);
addJsonCommand("schema", "print the JSON Schema of a session or environment file")
  .addArgument(new Argument("[kind]").choices(["session", "environment"]).default("session"))
  .action(async (kind) => (await import("./commands/schema.ts")).printSchemaCommand(kind));

program.commandsGroup("Work with a session:");
addJsonCommand("ls", "list sessions")
  .option("-a, --all", "include terminated sessions")
  .action(async (options) => (await importSessionCommands()).listSessionsCommand(options));
addJsonCommand("get <session>", "show a session and its steps").action(async (id, options) =>
  (await importSessionCommands()).getSessionCommand(id, options),
);
addJsonCommand("logs <session> [step]", "print the log of one step, or of all steps")
  .option("-f, --follow", "stream the log until the step ends")
  .action(async (id, step, options) => (await import("./commands/logs.ts")).printLogsCommand(id, step, options));
addJsonCommand(
  "exec <session> <command...>",
  "run a command in a session: one argument is a shell script; several, or any after --, are a program and its arguments",
)
  .option("--timeout <seconds>", "kill the command after this many seconds", parseNonNegativeInteger)
  .option("--cwd <directory>", "the command's working directory")
  .option(
    "--env <name[=value]>",
    "set an environment variable; without a value, it is copied from the local environment",
    (assignment, previous: string[] = []) => [...previous, assignment],
  )
  .option("--stdin", "read standard input to its end, and pass it to the command")
  .showHelpAfterError("Put -- before a command that has its own options, or add --help for usage.")
  .action(async (id, argv, options) => (await import("./commands/exec.ts")).runExecCommand(id, argv, options));
addJsonCommand("resolve <session>", "decide how a failed or uncertain session continues")
  .addArgument(new Argument("<action>").choices(["retry", "skip", "recreate", "fail"]))
  .option("--step <id>", "fail unless the session stopped at this step")
  .option("--attempt <number>", "fail unless the session stopped at this attempt", parseNonNegativeInteger)
  .action(async (id, action, options) =>
    (await import("./commands/resolve.ts")).resolveSessionCommand(id, action, options),
  );
addJsonCommand("rm <sessions...>", "terminate sessions and remove their sandboxes").action(async (ids, options) =>
  (await importSessionCommands()).removeSessionsCommand(ids, options),
);
addJsonCommand("cp <from> <to>", "copy a file or directory to or from a session, written as SESSION:PATH").action(
  async (from, to, options) => (await import("./commands/cp.ts")).copyFilesCommand(from, to, options),
);
program
  .command("shell <session>")
  .description("open a terminal in a session")
  .action(async (id) => (await import("./commands/shell.ts")).openShellCommand(id));
addJsonCommand(
  "forward <session> [ports...]",
  "forward local ports to a session, each as PORT or LOCAL:PORT (default: its forwardPorts)",
).action(async (id, ports, options) => (await import("./commands/forward.ts")).forwardPortsCommand(id, ports, options));
addJsonCommand("mcp <session>", "create a session token, and print an MCP client configuration")
  .option("--ttl <seconds>", "the token's lifetime (default: 3600)", parseNonNegativeInteger)
  .option("--tools <names...>", "allow only these tools")
  .option("--credentials <ids...>", "credentials that the agent may pass to its processes")
  .option("--namespace <prefix>", "a prefix for each tool name")
  .action(async (id, options) => (await import("./commands/mcp.ts")).printMcpConfigCommand(id, options));

program.commandsGroup("Manage:");
addJsonCommand("approve [approval]", "approve an artifact's hosts and credentials, or list pending approvals")
  .option("--deny", "deny the request, or revoke an earlier approval")
  .action(async (id, options) => (await import("./commands/approve.ts")).decideApprovalCommand(id, options));

const envCommand = program.command("env").description("apply, list, build and remove environments");
addSpecFileCommand(
  "apply <file>",
  "create an environment from a file, or replace the one with the same name",
  envCommand,
).action(async (file, options) => (await importEnvCommands()).applyEnvironmentCommand(file, options));
addJsonCommand("ls", "list environments", envCommand).action(async (options) =>
  (await importEnvCommands()).listEnvironmentsCommand(options),
);
addJsonCommand("build <environment>", "build an environment's cached stage on every host, by name or ID", envCommand)
  .option("--fresh", "do not read the cache")
  .action(async (name, options) => (await import("./commands/env-build.ts")).buildEnvironmentCommand(name, options));
addJsonCommand(
  "rm <environments...>",
  "remove environments by name or ID; their sessions keep running",
  envCommand,
).action(async (names, options) => (await importEnvCommands()).removeEnvironmentsCommand(names, options));

const hostsCommand = program.command("hosts").description("list, cordon and drain Docker engines");
hostsCommand
  .command("ls", { isDefault: true })
  .description("list hosts")
  .option("--json", "print JSON")
  .action(async (options) => (await importHostCommands()).listHostsCommand(options));
addJsonCommand("cordon <host>", "stop placing new sessions on a host", hostsCommand).action(async (id, options) =>
  (await importHostCommands()).changeHostStateCommand(id, "cordon", options),
);
addJsonCommand("uncordon <host>", "undo cordon or drain", hostsCommand).action(async (id, options) =>
  (await importHostCommands()).changeHostStateCommand(id, "uncordon", options),
);
addJsonCommand("drain <host>", "cordon a host, and wait until its sessions have ended", hostsCommand)
  .option("--deadline <seconds>", "terminate the remaining sessions after this many seconds", parseNonNegativeInteger)
  .action(async (id, options) => (await importHostCommands()).drainHostCommand(id, options));

const keysCommand = program.command("keys").description("manage API keys and encryption keys");
keysCommand
  .command("ls", { isDefault: true })
  .description("list API keys")
  .option("--json", "print JSON")
  .action(async (options) => (await importKeyCommands()).listKeysCommand(options));
addJsonCommand("create <owner>", "create an API key, and print it once", keysCommand)
  .option("--tenant <name>", "the key's tenant (default: your own)")
  .addOption(new Option("--role <role>", "the key's role").choices(["user", "admin"]))
  .option("--max-sessions <number>", "the key's maximum number of concurrent sessions", parseNonNegativeInteger)
  .action(async (owner, options) => (await importKeyCommands()).createKeyCommand(owner, options));
addJsonCommand("revoke <key>", "revoke an API key by ID", keysCommand).action(async (id, options) =>
  (await importKeyCommands()).revokeKeyCommand(id, options),
);
addJsonCommand(
  "reencrypt",
  "re-encrypt all stored values with the first key of BERTH_ENCRYPTION_KEYS",
  keysCommand,
).action(async (options) => (await importKeyCommands()).reencryptValuesCommand(options));

addJsonCommand("finish-restore", "after restoring a backup, terminate all sessions that are not ready").action(
  async (options) => (await import("./commands/restore.ts")).finishRestoreCommand(options),
);

// A reader such as `head` may close stdout early. A command that has a SIGINT handler then cleans up as after Ctrl-C.
let isStdoutClosed = false;
process.stdout.on("error", () => {
  if (!isStdoutClosed && !process.emit("SIGINT")) process.exit();
  isStdoutClosed = true;
});
await program.parseAsync().catch(async (error) => {
  if (isStdoutClosed) process.exit(EXIT_CODES.brokenPipe);
  (await import("./errors.ts")).reportCommandError(error, isJsonOutput);
  process.exit();
});
