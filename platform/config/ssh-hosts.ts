/** The `BERTH_SSH_HOSTS` file: a YAML or JSON list of the SSH hosts that can run sessions. */
import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { parse } from "yaml";
import { z } from "zod";
import { getErrorMessage } from "../../core/errors.ts";
import { createLineSchema } from "../../core/schemas/fields.ts";
import { tenantNameSchema } from "../../core/schemas/keys.ts";
import { validateInput } from "../../core/validation/validate.ts";

/** Parses a public key from a line of `ssh-keyscan` output or of a `.pub` file. */
const hostKeySchema = z.string().transform((text, context) => {
  const [, type, key] = /(?:^|\s)(ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp\d+) +([A-Za-z0-9+/=]{40,})/.exec(text) ?? [];
  if (type && key) return { type, bytes: Buffer.from(key, "base64") };
  context.addIssue({ code: "custom", message: 'must be a public key, such as "ssh-ed25519 AAAA…"' });
  return z.NEVER;
});

const sshHostSchema = z.strictObject({
  name: tenantNameSchema,
  tenant: tenantNameSchema,
  address: createLineSchema(255),
  port: z.int().min(1).max(65_535).default(22),
  user: createLineSchema(128),
  private_key_file: createLineSchema(4096),
  host_key: hostKeySchema,
  root: createLineSchema(1024).default("berth-sandboxes"),
  capacity: z.int().min(0).default(100),
});

export type SshHost = z.output<typeof sshHostSchema>;

/** Reads and validates the file at `path`. Each `private_key_file` is resolved against the file's directory. */
export function readSshHosts(path: string): SshHost[] {
  try {
    const hosts = validateInput(z.array(sshHostSchema), parse(readFileSync(path, "utf8")));
    const duplicateName = hosts.map(({ name }) => name).find((name, index, names) => names.indexOf(name) < index);
    if (duplicateName !== undefined) throw new Error(`two hosts have the same name, "${duplicateName}"`);
    return hosts.map((host) => ({ ...host, private_key_file: resolve(dirname(path), host.private_key_file) }));
  } catch (error) {
    throw new Error(`BERTH_SSH_HOSTS: ${path}: ${getErrorMessage(error)}`);
  }
}
