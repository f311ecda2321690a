/** Finds the registries that an image's package managers are configured to use. */
import type { Env } from "../plan/spec.ts";
import { parseHostRule } from "./host-rules.ts";

/** How to recognize the registry settings of one package manager. */
interface RegistryPatterns {
  /** Matches the names of the environment variables that set a registry. */
  envName: RegExp;
  /** Matches the lines of the package manager's configuration that set a registry. */
  configLine: RegExp;
  /** The public registry's hosts. They apply unless a setting matches `overriddenBy` and no setting has one of them. */
  defaults?: { hosts: string[]; overriddenBy: RegExp };
}

const NO_MATCH = /$^/;

/** The keys are the section names in the report. `system` (apt and apk) and `npm` always report a registry. */
const PATTERNS_BY_MANAGER: Record<string, RegistryPatterns> = {
  system: { envName: NO_MATCH, configLine: /^\s*(deb(-src)?\s|URIs:|(@\w+\s+)?https?:)/i },
  npm: { envName: /^npm_config_registry$/i, configLine: /registry"?\s*[=:]|^https?:/ },
  pip: {
    envName: /^PIP_(EXTRA_)?INDEX_URL$/,
    configLine: /^\s*((extra[-_])?index[-_]url|find[-_]links|https?:)/,
    defaults: { hosts: ["pypi.org", "files.pythonhosted.org"], overriddenBy: /^\s*(PIP_)?index[-_]url/i },
  },
  gem: {
    envName: NO_MATCH,
    configLine: /^\s*-\s|--source/,
    defaults: { hosts: ["rubygems.org", "index.rubygems.org"], overriddenBy: /^\s*-\s|--clear-sources/ },
  },
  cargo: {
    envName: /^CARGO_REGISTRIES_\w+_INDEX$/,
    configLine: /^\s*(registry|index|replace-with)\s*=/,
    defaults: { hosts: ["crates.io", "index.crates.io", "static.crates.io"], overriddenBy: /replace-with/ },
  },
  go: {
    envName: /^GOPROXY$/,
    configLine: /^GOPROXY=/,
    defaults: { hosts: ["proxy.golang.org", "sum.golang.org"], overriddenBy: /^GOPROXY=(?!.*proxy\.golang\.org)/ },
  },
};

const MAX_REGISTRY_HOSTS = 100;

function extractHostsFromSetting(setting: string): string[] {
  const urls = [...setting.matchAll(/\bhttps?:\/\/(?:[^\s/@]*@)?([\w.-]+(?::\d+)?)/g)];
  return urls.map(([, host = ""]) => host.toLowerCase()).filter((host) => parseHostRule(host));
}

/**
 * Returns allow-list rules for the package registries that are configured in `report` and `env`.
 *
 * @param report The output of the sandbox script that prints registry settings. It has one section per package manager:
 * a NUL, the section name, a newline, and the configuration text.
 */
export function extractRegistryHosts(report: string, env: Env): string[] {
  const sections = report.split("\0").map((section) => section.split(/\r?\n/));
  const hosts = Object.entries(PATTERNS_BY_MANAGER).flatMap(([manager, { envName, configLine, defaults }]) => {
    const settings = [
      ...sections
        .filter(([sectionName]) => sectionName === manager)
        .flatMap((lines) => lines.filter((line) => configLine.test(line) && !/^\s*[#;]/.test(line))),
      ...Object.entries(env).flatMap(([name, value]) => (envName.test(name) ? [`${name}=${value}`] : [])),
    ];
    const configuredHosts = settings.flatMap(extractHostsFromSetting);
    const usesPublicRegistry = configuredHosts.some((host) => defaults?.hosts.includes(host));
    const isDefaultOverridden = !usesPublicRegistry && settings.some((setting) => defaults?.overriddenBy.test(setting));
    return [...configuredHosts, ...(isDefaultOverridden ? [] : (defaults?.hosts ?? []))];
  });
  return [...new Set(hosts)].slice(0, MAX_REGISTRY_HOSTS);
}
