import type Docker from "dockerode";
import { z } from "zod";
import type { HostState } from "../../../core/schemas/responses/hosts.ts";
import { callDocker, ignoreStatusCodes } from "./docker-api.ts";

// These volume names are the protocol with deploy/chart/files/engine.sh, so they are fixed.
/** The engine creates this volume before it stops, and removes it after it has restarted. */
const REQUEST_VOLUME = "berth-leaving";
/** A worker creates this volume to acknowledge the request. It survives the restart, and stores the state to restore. */
const ACKNOWLEDGEMENT_VOLUME = "berth-leaving-heard";
/** A worker creates this volume when the host has no sandboxes left. */
const DRAINED_VOLUME = "berth-leaving-drained";

const requestLabelsSchema = z.object({ "berth.deadline": z.string().regex(/^\d+$/).transform(Number) });
const acknowledgementLabelsSchema = z.object({ "berth.state": z.enum(["active", "cordoned", "draining"]) });

/**
 * An engine's request to be drained before it stops. The engine has no API key and no route to the API, so the request
 * and its responses are empty volumes.
 */
export class EngineDrainRequest {
  readonly #docker: Docker;

  constructor(docker: Docker) {
    this.#docker = docker;
  }

  /**
   * Reads the request's state. `deadline`, in epoch milliseconds, is set while the request exists. `previousState` is
   * set from `acknowledge` until `clear`.
   */
  async read(): Promise<{ deadline: number | undefined; previousState: HostState | undefined }> {
    // The `name` filter matches substrings, so it selects all three volumes.
    const { Volumes } = await callDocker((abortSignal) =>
      this.#docker.listVolumes({ filters: { name: [REQUEST_VOLUME] }, abortSignal }),
    );
    const [request, acknowledgement] = [REQUEST_VOLUME, ACKNOWLEDGEMENT_VOLUME].map((name) =>
      Volumes?.find(({ Name }) => Name === name),
    );
    return {
      deadline: request && requestLabelsSchema.parse(request.Labels ?? {})["berth.deadline"] * 1000,
      previousState: acknowledgement && acknowledgementLabelsSchema.parse(acknowledgement.Labels ?? {})["berth.state"],
    };
  }

  /** Stores the host's `state`. The first call wins, because creating an existing volume changes nothing. */
  async acknowledge(state: HostState): Promise<void> {
    await callDocker(() =>
      this.#docker.createVolume({ Name: ACKNOWLEDGEMENT_VOLUME, Labels: { "berth.state": state } }),
    );
  }

  /** Tells the engine that it can stop. */
  async markDrained(): Promise<void> {
    await callDocker(() => this.#docker.createVolume({ Name: DRAINED_VOLUME }));
  }

  /** Removes the volumes that workers created. */
  async clear(): Promise<void> {
    for (const name of [DRAINED_VOLUME, ACKNOWLEDGEMENT_VOLUME])
      await callDocker(() => this.#docker.getVolume(name).remove()).catch(ignoreStatusCodes(404));
  }
}
