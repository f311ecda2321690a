/** The directories of the server executables. Each is empty if `scripts/lab` could not install that server. */
export const POSTGRES_BIN = process.env.LAB_POSTGRES_BIN ?? "";
export const MINIO_BIN = process.env.LAB_MINIO_BIN ?? "";
