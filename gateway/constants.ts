/** The Unix socket on which the controller accepts workers' commands. */
export const CONTROL_SOCKET_PATH = "/run/berth-gateway.sock";

/** The filter's uid and gid, which are unlikely to be in use on the host. Switching to them drops every capability. */
export const FILTER_UID = 61_987;
