import { drainHostSchema } from "../../core/schemas/requests.ts";
import { createPageSchema } from "../../core/schemas/responses/common.ts";
import { type HostState, hostResponseSchema } from "../../core/schemas/responses/hosts.ts";
import { findHost, listHosts } from "../../store/hosts/hosts.ts";
import { changeHostState } from "../../store/hosts/state-changes.ts";
import { requireFound } from "../http/assertions.ts";
import { defineRoute, type RouteContext } from "../http/route.ts";
import { serializeHost } from "../serializers/hosts.ts";

const getHostResponse = async ({ store, id }: RouteContext) =>
  serializeHost(requireFound(await findHost(store.db, id), "host", id));

/** Sets the host's state and returns the host. `drainDeadline` is when its sessions end, in epoch milliseconds. */
async function setHostState(context: RouteContext, state: HostState, drainDeadline: number | null = null) {
  await changeHostState(context.store, context.id, state, drainDeadline);
  return getHostResponse(context);
}

export const hostRoutes = [
  defineRoute({
    method: "GET",
    path: "hosts",
    access: "operator",
    summary: "List hosts",
    response: createPageSchema(hostResponseSchema),
    handler: async ({ store }) => ({ data: (await listHosts(store.db)).map(serializeHost), next_page: null }),
  }),
  defineRoute({
    method: "GET",
    path: "hosts/:id",
    access: "operator",
    summary: "Get a host",
    response: hostResponseSchema,
    handler: getHostResponse,
  }),
  defineRoute({
    method: "POST",
    path: "hosts/:id/cordon",
    access: "operator",
    summary: "Stop placing new sessions on a host",
    response: hostResponseSchema,
    handler: (context) => setHostState(context, "cordoned"),
  }),
  defineRoute({
    method: "POST",
    path: "hosts/:id/uncordon",
    access: "operator",
    summary: "Resume placing new sessions on a host",
    response: hostResponseSchema,
    handler: (context) => setHostState(context, "active"),
  }),
  defineRoute({
    method: "POST",
    path: "hosts/:id/drain",
    access: "operator",
    summary: "Cordon a host, and end its sessions by a deadline",
    body: drainHostSchema,
    response: hostResponseSchema,
    handler(context) {
      const deadlineSeconds = context.body.deadline_seconds;
      return setHostState(context, "draining", deadlineSeconds == null ? null : Date.now() + deadlineSeconds * 1000);
    },
  }),
];
