import type { FastifyRequest } from "fastify";

/** Returns the request's path parameters. Every route names them `:id` and `:childId`. */
export const getPathParams = (request: FastifyRequest) => request.params as { id?: string; childId?: string };
