import { extractUrlHosts } from "../../../core/network/artifact-hosts.ts";

test.each([
  ['fetch("https://API.example.com/v1?a=b")', ["api.example.com"]],
  ["wss://a.example.com:443 http://b.example.com:8080/", ["a.example.com", "b.example.com:8080"]],
  ["https://user:made-up@a.example.com/", ["a.example.com"]],
  ["See https://a.example.com.", ["a.example.com"]],
  ["http://localhost:3000 http://127.0.0.1 http://0.0.0.0:80 http://app.localhost", []],
  [`https://\${host}/ https://api.{region}.example.com https://a.example.%s/`, []],
  ["import os.path; me@example.com", []],
])("extractUrlHosts(%j) returns %j", (text, expectedHosts) => {
  expect(extractUrlHosts(text)).toEqual(expectedHosts);
});
