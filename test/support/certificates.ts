import { join } from "node:path";
import { runOrThrow } from "./processes.ts";

/** The paths of a PEM certificate and its private key. */
export interface CertificatePaths {
  cert: string;
  key: string;
}

/**
 * Writes a certificate and its key to `directory`. It is a leaf certificate for the DNS name `commonName` if `issuer`
 * is given, and a self-signed CA certificate otherwise.
 */
export async function createCertificate(
  directory: string,
  commonName: string,
  issuer?: CertificatePaths,
): Promise<CertificatePaths> {
  const [cert, key] = [join(directory, `${commonName}.crt`), join(directory, `${commonName}.key`)];
  const leafArgs = ["-addext", `subjectAltName=DNS:${commonName}`, "-addext", "basicConstraints=critical,CA:FALSE"];
  await runOrThrow("openssl", [
    ...["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"],
    ...["-subj", `/CN=${commonName}`, "-keyout", key, "-out", cert],
    ...(issuer ? ["-CA", issuer.cert, "-CAkey", issuer.key, ...leafArgs] : []),
  ]);
  return { cert, key };
}
