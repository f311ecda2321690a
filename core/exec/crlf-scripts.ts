/** Detects shell scripts with CRLF line endings, which a shell fails to run. */

const SHELL_SCRIPT_EXTENSION_PATTERN = /\.(sh|bash)$/;

/** How many bytes from the start of a file to pass to `inspectFileHead`. */
export const FILE_HEAD_BYTES = 4096;

interface FileHeadInfo {
  crlf: boolean;
  shebang: boolean;
}

/** Reports whether the start of a file has a CRLF line ending and a shebang. */
export function inspectFileHead(head: string): FileHeadInfo {
  return { crlf: head.includes("\r\n"), shebang: head.startsWith("#!") };
}

/** Returns true for a file with CRLF line endings that has a shebang or a shell script's extension. */
export function isCrlfScript(path: string, { crlf, shebang }: FileHeadInfo): boolean {
  return crlf && (shebang || SHELL_SCRIPT_EXTENSION_PATTERN.test(path));
}
