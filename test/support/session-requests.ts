/** Builders for session requests, and accessors for the returned session. */
import type { Session, Step } from "../../core/schemas/responses/sessions.ts";

/** Builds a session request that runs `setupCommands`. `config` is added to its config, and `extraFields` to the request. */
export const buildSessionRequest = (
  setupCommands: (string | object)[],
  config: object = {},
  extraFields: object = {},
) => ({ config: { setup_commands: setupCommands, ...config }, ...extraFields });

/** Builds a `file` resource whose content is inline in the request. */
export const buildInlineFile = (mountPath: string, content: string | Buffer, extraFields: object = {}) => ({
  type: "file",
  data: Buffer.from(content).toString("base64"),
  mount_path: mountPath,
  ...extraFields,
});

export const findStep = ({ steps }: Session, id: string): Step | undefined => steps.find((step) => step.id === id);
