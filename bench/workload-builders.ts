/** Builds the workloads that the benchmarks run. */
import { createHash, randomBytes } from "node:crypto";
import { appendFileSync, mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { FILES_DIRECTORY, TOOLCHAIN, type Workload } from "./workload.ts";

export const MB = 1_000_000;
const SMALL_FILE_BYTES = 2000;

export const buildTrivialSteps = (count: number): Workload => ({
  steps: Array.from({ length: count }, (_, index) => `echo ${index} >>/tmp/steps`),
  first: ["cat /tmp/steps", Array.from({ length: count }, (_, index) => index).join("\n")],
});

export const buildToolchain = (imageSource: NonNullable<Workload["toolchain"]>): Workload => ({
  steps: [],
  toolchain: imageSource,
  fetch: imageSource === "prebuilt",
  first: [`hash lab-hello lab-hello-npm lab-hello-pip && cat ${TOOLCHAIN.path}/README.md`, "second"],
  fullCheck: ["lab-hello && lab-hello-npm && lab-hello-pip", "hello from apt\nhello from npm\nhello from pip"],
});

export function buildSmallFiles(count: number, temporaryDirectory: string): Workload {
  const [directory, hash] = [mkdtempSync(join(temporaryDirectory, "files-")), createHash("sha256")];
  for (let index = 0; index < count; index++) {
    const content = randomBytes(SMALL_FILE_BYTES / 2).toString("hex");
    writeFileSync(join(directory, `${String(index).padStart(5, "0")}.txt`), content);
    hash.update(content);
  }
  return {
    steps: [],
    files: { directory, berthTransfer: "inline" },
    first: [`set -- ${FILES_DIRECTORY}/*.txt; echo $#`, String(count)],
    fullCheck: [`cat ${FILES_DIRECTORY}/*.txt | sha256sum`, `${hash.digest("hex")}  -`],
  };
}

export function buildLargeFile(
  megabytes: number,
  temporaryDirectory: string,
): Workload & Required<Pick<Workload, "files">> {
  const [directory, hash] = [mkdtempSync(join(temporaryDirectory, "files-")), createHash("sha256")];
  for (let written = 0; written < megabytes; written++) {
    const content = randomBytes(MB);
    appendFileSync(join(directory, "large"), content);
    hash.update(content);
  }
  return {
    steps: [],
    files: { directory, berthTransfer: "uploaded beforehand" },
    first: [`wc -c <${FILES_DIRECTORY}/large`, String(megabytes * MB)],
    fullCheck: [`sha256sum <${FILES_DIRECTORY}/large`, `${hash.digest("hex")}  -`],
  };
}
