/**
 * The supported package managers, in install order. Each has a script of the same name in `sandbox/scripts/packages/`.
 */
export const PACKAGE_MANAGERS = ["apt", "cargo", "gem", "go", "npm", "pip"] as const;

export type PackageManager = (typeof PACKAGE_MANAGERS)[number];

/** Returns an object that maps each package manager to `getValue(manager)`. */
export function mapPackageManagers<Value>(getValue: (manager: PackageManager) => Value): Record<PackageManager, Value> {
  const entries = PACKAGE_MANAGERS.map((manager) => [manager, getValue(manager)]);
  return Object.fromEntries(entries) as Record<PackageManager, Value>;
}
