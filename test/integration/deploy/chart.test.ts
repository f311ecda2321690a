/** Checks the manifests that the Helm chart renders. scripts/try-kubernetes runs the chart on a cluster. */
import { parseAllDocuments } from "yaml";
import { readSettings } from "../../../platform/config/settings.ts";
import { runOrThrow, runProcess } from "../../support/processes.ts";

// biome-ignore lint/suspicious/noExplicitAny: the tests read arbitrary fields of Kubernetes objects
type Manifest = any;

const CHART_ARGS = ["deploy/chart", "--values", "scripts/try.d/values.yaml"];

let helmPath: string;

// The lab uses the Helm on PATH, or else installs one with scripts/tool. Without either, every test fails.
beforeAll(async () => {
  const isOnPath = (await runProcess("helm", ["version"])).code === 0;
  helmPath = isOnPath ? "helm" : `${await runOrThrow("scripts/tool", ["kubernetes-helm"])}/bin/helm`;
});

function buildTemplateArgs(overrides: string[]): string[] {
  const setArgs = overrides.flatMap((override) => ["--set", override]);
  return ["template", "berth", ...CHART_ARGS, "--kube-version=1.30.0", ...setArgs];
}

/** Renders the chart with the `--set` values `overrides`, and returns its objects by `KIND/NAME`. */
async function renderChart(...overrides: string[]): Promise<Record<string, Manifest>> {
  const output = await runOrThrow(helmPath, buildTemplateArgs(overrides));
  const manifests: Manifest[] = parseAllDocuments(output).map((document) => document.toJS());
  return Object.fromEntries(
    manifests.filter(Boolean).map((manifest) => [`${manifest.kind}/${manifest.metadata.name}`, manifest]),
  );
}

const getPodSpec = (workload: Manifest) => workload.spec.template.spec;

/** Returns the first container's variables: a literal's value, or the whole entry of a `valueFrom` reference. */
const getContainerEnv = (workload: Manifest): Record<string, Manifest> =>
  Object.fromEntries(
    getPodSpec(workload).containers[0].env.map((entry: Manifest) => [entry.name, entry.value ?? entry]),
  );

test("passes helm lint --strict", async () => {
  expect(await runOrThrow(helmPath, ["lint", "--strict", ...CHART_ARGS])).toContain("0 chart(s) failed");
});

test("renders no Secret", async () => {
  const kinds = Object.values(await renderChart()).map(({ kind }) => kind);
  expect(kinds).toContain("Deployment");
  expect(kinds).not.toContain("Secret");
});

test("leaves the API's replica count to the autoscaler when it is enabled", async () => {
  const manifests = await renderChart("api.autoscaling.enabled=true");
  expect(manifests["HorizontalPodAutoscaler/berth-api"].spec.scaleTargetRef.name).toBe("berth-api");
  expect(manifests["Deployment/berth-api"].spec).not.toHaveProperty("replicas");
});

test("renders a worker Deployment for each engine, including one that is being removed", async () => {
  const manifests = Object.entries(await renderChart("engines.count=2,engines.leaving=1"));
  const workers = manifests.filter(([name]) => name.startsWith("Deployment/berth-worker"));
  expect(workers.map(([, worker]) => getContainerEnv(worker).DOCKER_HOST)).toEqual(
    [0, 1, 2].map((index) => `tcp://berth-engine-${index}.berth-engine.default.svc:2376`),
  );
});

describe("the engine's pod template", () => {
  const renderEngineTemplate = async (...overrides: string[]) =>
    (await renderChart(...overrides))["StatefulSet/berth-engine"].spec.template;

  test.each([
    "images.berth=berth:2",
    "images.sandbox=sandbox:2",
    "images.gateway=gateway:2",
    "settings.BERTH_LOG_LEVEL=debug",
    "engines.count=3",
    "engines.maxSandboxes=5",
  ])("does not change with %s", async (override) => {
    expect(await renderEngineTemplate(override)).toEqual(await renderEngineTemplate());
  });

  test("contains neither Berth's version nor its settings", async () => {
    expect(JSON.stringify(await renderEngineTemplate())).not.toMatch(/0\.1\.0|BERTH_/);
  });

  test("makes dockerd require a client certificate", async () => {
    const { args } = (await renderEngineTemplate()).spec.containers[0];
    // Any other first argument makes the image's entrypoint add its own listener.
    expect(args[0]).toBe("dockerd");
    expect(args).toContain("--tlsverify");
  });
});

describe("the network policies", () => {
  test.each([
    { component: "engine", source: "worker", sourceDeployment: "berth-worker-0" },
    { component: "worker", source: "api", sourceDeployment: "berth-api" },
  ])("allow ingress to $component pods only from $source pods", async ({ component, source, sourceDeployment }) => {
    const manifests = await renderChart();
    const { podSelector } = manifests[`NetworkPolicy/berth-${source}`].spec;
    const { ingress } = manifests[`NetworkPolicy/berth-${component}`].spec;
    expect(ingress.map(({ from }: Manifest) => from)).toEqual([[{ podSelector }]]);
    expect(manifests[`Deployment/${sourceDeployment}`].spec.template.metadata.labels).toMatchObject(
      podSelector.matchLabels,
    );
  });
});

describe.each(["berth-api", "berth-worker-0"])("the Deployment %s", (name) => {
  const renderDeployment = async (...overrides: string[]) => (await renderChart(...overrides))[`Deployment/${name}`];

  test("has a large numeric setting in decimal notation", async () => {
    const env = getContainerEnv(await renderDeployment("settings.BERTH_RATE_LIMIT=1000000"));
    expect(env.BERTH_RATE_LIMIT).toBe("1000000");
  });

  test("escapes $(NAME) in a setting, so that Kubernetes does not expand it", async () => {
    const env = getContainerEnv(await renderDeployment("settings.BERTH_RUNTIME=$(HOME)"));
    expect(env.BERTH_RUNTIME).toBe("$$(HOME)");
  });

  test("reads the encryption keys from the Secret", async () => {
    const env = getContainerEnv(await renderDeployment());
    expect(env.BERTH_ENCRYPTION_KEYS.valueFrom.secretKeyRef).toEqual({ name: "berth", key: "BERTH_ENCRYPTION_KEYS" });
  });

  test("has only settings that Berth accepts", async () => {
    const literalSettings = Object.fromEntries(
      Object.entries(getContainerEnv(await renderDeployment())).filter(
        ([variable, value]) => /^(BERTH|TEMPORAL)_/.test(variable) && !value.valueFrom,
      ),
    );
    expect(literalSettings).toHaveProperty("TEMPORAL_ADDRESS");
    expect(Object.keys(readSettings(literalSettings))).toEqual(expect.arrayContaining(Object.keys(literalSettings)));
  });

  test("uses blobs.claim as its data volume", async () => {
    const { volumes } = getPodSpec(await renderDeployment("blobs.url=,blobs.claim=shared"));
    expect(volumes).toContainEqual({ name: "data", persistentVolumeClaim: { claimName: "shared" } });
  });

  test("mounts extraVolumes", async () => {
    const deployment = await renderDeployment(
      "extraVolumes[0].name=tls,extraVolumes[0].secret.secretName=temporal",
      "extraVolumeMounts[0].name=tls,extraVolumeMounts[0].mountPath=/tls",
    );
    const { volumes, containers } = getPodSpec(deployment);
    expect(volumes).toContainEqual({ name: "tls", secret: { secretName: "temporal" } });
    expect(containers[0].volumeMounts).toContainEqual({ name: "tls", mountPath: "/tls" });
  });
});

// The wording of schema errors differs between Helm versions, so those patterns match only the property and the rule.
test.each([
  ["engines.cont=3", /additional propert.*\bcont\b/i],
  ["secret=", /\bsecret\b.*length/i],
  ["engines.tls.serverSecret=", /serverSecret.*length/i],
  ["blobs.url=", "Set exactly one of blobs.url and blobs.claim"],
  ["blobs.claim=shared", "Set exactly one of blobs.url and blobs.claim"],
  ["api.autoscaling.minReplicas=11", "minReplicas (11) must not exceed maxReplicas (10)"],
  ["settings.BERTH_API_KEY=x", "settings.BERTH_API_KEY is confidential"],
  ["settings.PGPASSWORD=x", "settings.PGPASSWORD is confidential"],
  ["settings.DOCKER_HOST=x", "settings.DOCKER_HOST cannot be overridden"],
])("rejects %s", async (override, expectedMessage) => {
  const { code, stderr } = await runProcess(helmPath, buildTemplateArgs([override]));
  expect(code).toBe(1);
  expect(stderr).toMatch(expectedMessage);
});
