import { NODATA, NOTFOUND, Resolver } from "node:dns/promises";
import { type AddressRules, createAddressFilter } from "../../platform/network/address-ranges.ts";

/** Resolves host names, and decides which addresses sandboxes may connect to. Allows none until it is configured. */
export class UpstreamResolver {
  #resolver = new Resolver();
  isAddressAllowed: (address: string) => boolean = () => false;

  configure(addressRules: AddressRules): void {
    this.#resolver = new Resolver({ timeout: 2000, tries: 2 });
    this.#resolver.setServers(addressRules.resolvers);
    this.isAddressAllowed = createAddressFilter(addressRules);
  }

  /** Returns the IPv4 addresses of `name`, or an empty list if it has none. Throws if the lookup fails. */
  async resolve(name: string): Promise<string[]> {
    return this.#resolver.resolve4(name).then(
      (addresses) => [...new Set(addresses)],
      (error: NodeJS.ErrnoException) => {
        if (error.code === NOTFOUND || error.code === NODATA) return [];
        throw error;
      },
    );
  }
}
