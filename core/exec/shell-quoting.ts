export type ShellArgument = string | number;

/** Single-quotes `argument`, so that a POSIX shell reads it as one literal argument. */
export const quoteShellArgument = (argument: ShellArgument) => `'${String(argument).replaceAll("'", "'\\''")}'`;

/** Quotes each element of `argv` and joins them into a shell command. */
export const formatCommandLine = (argv: readonly ShellArgument[]) => argv.map(quoteShellArgument).join(" ");
