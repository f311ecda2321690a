/** Keys of the Docker labels on Berth's containers, volumes and images. Existing objects have them, so they are fixed. */
export const DOCKER_LABEL = {
  installation: "berth.installation",
  role: "berth.role",
  session: "berth.session",
  sandbox: "berth.sandbox",
  build: "berth.build",
  gatewayVersion: "berth.gateway-version",
} as const;

/** Values of the label `berth.role`. */
export const DOCKER_ROLE = { sandbox: "sandbox", gateway: "gateway", stage: "stage", probe: "probe" } as const;

/** Builds a `label` filter that selects one installation's objects with the given role. */
export function buildLabelFilter(installation: string, role: string): string[] {
  return [`${DOCKER_LABEL.installation}=${installation}`, `${DOCKER_LABEL.role}=${role}`];
}
