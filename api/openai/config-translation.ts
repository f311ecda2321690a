/** Translates between OpenAI's hosted environment configuration and Berth's native `config`. */
import type { Networking } from "../../core/network/policy.ts";
import { getMountPath } from "../../core/plan/resources.ts";
import type { Config } from "../../core/schemas/config.ts";
import type { Resource } from "../../core/schemas/resources.ts";
import type { TemplateRequest } from "./request-schemas.ts";
import type { OpenAiHostedConfig } from "./response-schemas.ts";

const ACCESS_BY_NETWORKING_TYPE = { unrestricted: "enabled", none: "disabled", limited: "restricted" } as const;

function buildNetworking({ access, allowed_domains }: NonNullable<TemplateRequest["network"]>): Networking {
  if (access !== "restricted") return { type: access === "enabled" ? "unrestricted" : "none" };
  return { type: "limited", allowed_hosts: allowed_domains ?? [], allow_package_managers: false };
}

const buildFileResources = (files: NonNullable<TemplateRequest["files"]>) =>
  files.map(({ type: _, path, ...source }): Resource => ({ type: "file", mount_path: path, ...source }));

/**
 * Translates a request to a native config. What OpenAI's fields cannot express, such as a repository or a Ruby gem, is
 * kept from `baseConfig`. A field that is null or undefined in the request stays so in the result.
 */
export function buildNativeConfig(
  { setup_commands, packages, env, files, network }: TemplateRequest,
  baseConfig: Config = {},
): Config {
  const nonFileResources = (baseConfig.resources ?? []).filter(({ type }) => type !== "file");
  return {
    setup_commands,
    env,
    packages: packages && { ...baseConfig.packages, apt: packages.system, pip: packages.python, npm: packages.npm },
    resources: files && [...buildFileResources(files), ...nonFileResources],
    networking: network && buildNetworking(network),
  };
}

/**
 * Builds the `config` and `resources` of a native session request. The request's files replace the template's, and
 * become session resources, because a config's resources go into a cached image that outlives the session.
 */
export function buildSessionFields(request: TemplateRequest, templateConfig: Config) {
  const replacesTemplateFiles = request.files && templateConfig.resources?.some(({ type }) => type === "file");
  const config = buildNativeConfig({ ...request, files: replacesTemplateFiles ? [] : undefined }, templateConfig);
  return { config, resources: request.files ? buildFileResources(request.files) : undefined };
}

/** Returns the non-confidential parts of a native config that OpenAI's fields can express. */
export function serializeOpenAiConfig({ packages, networking, resources }: Config): OpenAiHostedConfig {
  return {
    packages: { system: packages?.apt ?? [], python: packages?.pip ?? [], npm: packages?.npm ?? [] },
    network: {
      access: ACCESS_BY_NETWORKING_TYPE[networking?.type ?? "unrestricted"],
      allowed_domains: networking?.type === "limited" ? networking.allowed_hosts : [],
    },
    files: (resources ?? [])
      .filter((resource) => resource.type === "file")
      .map((file) =>
        file.file_id
          ? { type: "file_id", path: getMountPath(file), file_id: file.file_id }
          : { type: "inline", path: getMountPath(file), size_bytes: Buffer.byteLength(file.data ?? "", "base64") },
      ),
  };
}
