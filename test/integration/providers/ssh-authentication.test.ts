/** Host key verification and user authentication in the SSH transport, against an OpenSSH server. */
import { text } from "node:stream/consumers";
import { readSshHosts } from "../../../platform/config/ssh-hosts.ts";
import { createSshTransport } from "../../../sandbox/providers/ssh/transport.ts";
import { IS_SSH_SERVER_AVAILABLE, SshServer } from "../../support/ssh-server.ts";

(IS_SSH_SERVER_AVAILABLE ? describe : describe.skip)("SSH authentication", () => {
  let server: SshServer;
  beforeAll(async () => {
    server = await SshServer.start();
  });
  afterAll(() => server.destroy());

  /** Runs `echo connected` on each host of a hosts file with `fieldOverrides`, and returns the outputs. */
  const runEchoCommand = (fieldOverrides: object) =>
    Promise.all(
      readSshHosts(server.writeHostsFile(fieldOverrides)).map(async (host) => {
        const { stdout } = await createSshTransport(host).spawn(["echo", "connected"]);
        return text(stdout);
      }),
    );

  test.each(["host", "ecdsa"] as const)("accepts any of the server's host keys as host_key (%s.pub)", async (name) => {
    expect(await runEchoCommand({ host_key: server.readPublicKey(name) })).toEqual(["connected\n"]);
  });

  test("rejects a server whose host key differs from host_key", async () => {
    await expect(runEchoCommand({ host_key: server.readPublicKey("other") })).rejects.toThrow(
      "its host key is not the host_key",
    );
  });

  test("reports a private key that the server rejects", async () => {
    await expect(runEchoCommand({ private_key_file: "../other" })).rejects.toThrow(/could not log in.*authentication/);
  });

  test("requires host_key in BERTH_SSH_HOSTS", () => {
    expect(() => readSshHosts(server.writeHostsFile({ host_key: undefined }))).toThrow(/BERTH_SSH_HOSTS.*host_key/);
  });
});
