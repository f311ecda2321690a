import { configSchema } from "../../core/schemas/config.ts";
import { fc } from "../support/fast-check.ts";

/** Appears in the variables, commands and tokens of generated configs. */
export const SECRET = "made-up-secret";

const buildNullishArbitrary = <Value>(...values: Value[]) => fc.constantFrom(...values, null, undefined);

const networkingArbitrary = buildNullishArbitrary({ type: "none" }, { type: "unrestricted" });

/** Generates valid, parsed configs. */
export const configArbitrary = fc
  .record({
    networking: networkingArbitrary,
    setup_networking: networkingArbitrary,
    limits: fc.record({
      cpus: buildNullishArbitrary(1, 4),
      memory: buildNullishArbitrary("1GiB", "8GiB"),
      pids: buildNullishArbitrary(100, 5000),
    }),
    env: fc.dictionary(fc.constantFrom("A", "B"), fc.constantFrom("short", `${SECRET}-1`, `${SECRET}-2`)),
    packages: fc.record({
      pip: buildNullishArbitrary(["a"], []),
      go: buildNullishArbitrary(["b"]),
      apt: buildNullishArbitrary(["c"], ["d"]),
    }),
    dockerfile_commands: fc.subarray(["ENV A=1", `RUN echo ${SECRET}`, "RUN a\nRUN b"]),
    resources: fc.subarray([{ type: "git", url: "https://git.lab.test/a", authorization_token: SECRET }]),
    setup_commands: fc.subarray([`echo ${SECRET}`, { command: "serve", background: true }, "true"]),
  })
  .map((input) => configSchema.parse(input));
