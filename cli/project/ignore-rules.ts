import { existsSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import ignore, { type Ignore } from "ignore";

/** The rules of one `.gitignore` or `info/exclude` file. */
interface RuleLayer {
  rules: Ignore;
  /** The path from the rules' base directory to the current directory. It is empty or ends with a slash. */
  prefix: string;
}

const createEmptyRules = () => ignore({ ignorecase: false, allowRelativePaths: true });

/** Reads a text file without its byte order mark. Returns an empty string if `path` is not a file. */
const readTextIfFile = (path: string) =>
  existsSync(path) && statSync(path).isFile() ? new TextDecoder().decode(readFileSync(path)) : "";

/**
 * Returns the git directory that contains `info/exclude`. In a submodule or worktree, `.git` is a file that points to a
 * git directory, and a worktree's git directory points to the shared one with `commondir`.
 */
function getGitCommonDirectory(directory: string): string {
  const gitDirectory = resolve(directory, /^gitdir: (.+)/.exec(readTextIfFile(join(directory, ".git")))?.[1] ?? ".git");
  return resolve(gitDirectory, readTextIfFile(join(gitDirectory, "commondir")).trim());
}

/** Reads the ignore files whose base is `directory`, in increasing order of precedence. */
function readRuleLayers(directory: string): RuleLayer[] {
  return [join(getGitCommonDirectory(directory), "info/exclude"), join(directory, ".gitignore")]
    .map(readTextIfFile)
    .filter(Boolean)
    .map((text) => ({ rules: createEmptyRules().add(text), prefix: "" }));
}

const isRepositoryRoot = (directory: string) => existsSync(join(directory, ".git"));

function isInRepository(directory: string): boolean {
  return isRepositoryRoot(directory) || (dirname(directory) !== directory && isInRepository(dirname(directory)));
}

/** The git ignore rules that apply to the entries of one directory. */
export class IgnoreRules {
  readonly #directory: string;
  readonly #layers: RuleLayer[];

  private constructor(directory: string, layers: RuleLayer[]) {
    this.#directory = directory;
    this.#layers = layers;
  }

  /** Reads the rules of `directory` and, inside a repository, those of its ancestors up to the repository root. */
  static forDirectory(directory: string): IgnoreRules {
    if (isRepositoryRoot(directory) || !isInRepository(directory))
      return new IgnoreRules(directory, readRuleLayers(directory));
    return IgnoreRules.forDirectory(dirname(directory)).enterDirectory(basename(directory));
  }

  /** Returns true if the entry `name` is ignored. The innermost ignore file with a matching rule takes precedence. */
  isIgnored(name: string, isDirectory: boolean): boolean {
    for (const { rules, prefix } of this.#layers.toReversed()) {
      const { ignored, unignored } = rules.test(prefix + name + (isDirectory ? "/" : ""));
      if (ignored || unignored) return ignored;
    }
    return false;
  }

  /** Returns the rules of the subdirectory `name`. A nested repository inherits no rules. */
  enterDirectory(name: string): IgnoreRules {
    const directory = join(this.#directory, name);
    const inheritedLayers = this.#layers.map(({ rules, prefix: parentPrefix }) => {
      const prefix = `${parentPrefix}${name}/`;
      // If an inner layer re-included the directory, this layer must not exclude its contents through their parent.
      const negation = `!/${prefix.replace(/[\\*?[\]]/g, "\\$&")}`;
      return { prefix, rules: rules.ignores(prefix) ? createEmptyRules().add(rules).add(negation) : rules };
    });
    const layers = [...(isRepositoryRoot(directory) ? [] : inheritedLayers), ...readRuleLayers(directory)];
    return new IgnoreRules(directory, layers);
  }
}
