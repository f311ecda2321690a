/** The key in a session's `metadata` that stores a dev container's `forwardPorts`, separated by spaces. */
export const FORWARD_PORTS_METADATA_KEY = "forward_ports";

export const MAX_PORT = 65_535;
