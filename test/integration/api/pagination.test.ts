import { Installation } from "../../support/installation.ts";
import { listIdsOnAllPages } from "./pagination.ts";

let berth: Installation;

beforeAll(async () => {
  berth = await Installation.create();
  await berth.api.start();
});
afterAll(() => berth.destroy());

describe.each([
  ["environments", () => berth.call("POST", "environments", { name: "paginated" })],
  ["files", () => berth.uploadFile("paginated")],
  ["sessions", () => berth.createSession({ config: {} })],
])("the pages of /v1/%s", (collection, createItem) => {
  const ids = [];

  beforeAll(async () => {
    while (ids.length < 5) ids.push((await createItem()).id);
  });

  test("contain each item once, newest first by default", async () => {
    expect(await listIdsOnAllPages(berth, `${collection}?limit=2`)).toEqual(ids.toReversed());
  });

  test("contain each item once, oldest first with order=asc", async () => {
    expect(await listIdsOnAllPages(berth, `${collection}?limit=1&order=asc`)).toEqual(ids);
  });
});
