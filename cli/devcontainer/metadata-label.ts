import { z } from "zod";
import { createValidationError, getErrorMessage } from "../../core/errors.ts";
import { validateInput } from "../../core/validation/validate.ts";
import { type DevContainerSettings, isEmptyValue, labelEntrySchema } from "./schema.ts";

/** A user cannot remove these from an image's label, so they produce a note instead of an error. */
const UNSUPPORTED_PROPERTIES = ["privileged", "capAdd", "securityOpt", "mounts", "entrypoint"];

/** Parses an image's `devcontainer.metadata` label: the settings of its base images and features, in build order. */
export function parseMetadataLabel(label: string | null): {
  entries: DevContainerSettings[];
  unsupportedProperties: string[];
} {
  try {
    const entries = validateInput(z.array(labelEntrySchema), [JSON.parse(label || "[]")].flat());
    const isSet = (name: string) => entries.some((entry) => !isEmptyValue(entry[name]));
    return { entries, unsupportedProperties: UNSUPPORTED_PROPERTIES.filter(isSet) };
  } catch (error) {
    throw createValidationError("image", `has an invalid devcontainer.metadata label: ${getErrorMessage(error)}`);
  }
}
