/** Finds the hosts that an artifact's source code refers to. */
import { parseHostRule } from "./host-rules.ts";

/** Matches licenses, documentation, manifests and generated files. The code does not connect to the URLs in them. */
const NON_SOURCE_PATH_PATTERN =
  /(^|\/)((licen[cs]e|notice|copying)([-.](txt|mit|apache)[^/]*)?|package(-lock)?\.json)$|\.(md|rst|lock|map|svg)$/i;

/** Returns true if the file at `path` in an artifact should be scanned for URLs. */
export const isSourceFile = (path: string) => !NON_SOURCE_PATH_PATTERN.test(path);

/**
 * Returns an allow-list rule for each HTTP or WebSocket URL in `text`. Skips loopback hosts, single-label names, and
 * names that continue with a template placeholder.
 */
export function extractUrlHosts(text: string): string[] {
  const urls = text.matchAll(/\b(?:https?|wss?):\/\/(?:[\w.%:-]{1,200}@)?([\w.-]{1,253})(:\d{1,5})?(.?)/gis);
  return [...urls].flatMap(([, name = "", portSuffix = "", nextChar = ""]) => {
    const host = name.toLowerCase().replace(/\.+$/, "");
    const isExternal = host.includes(".") && !/^127\.|^0\.0\.0\.0$|\.localhost$/.test(host);
    const isTemplate = /[${%]/.test(nextChar);
    const rule = host + (portSuffix === ":80" || portSuffix === ":443" ? "" : portSuffix);
    return isExternal && !isTemplate && parseHostRule(rule) ? [rule] : [];
  });
}
