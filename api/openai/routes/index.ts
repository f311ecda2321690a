import type { Route } from "../../http/route.ts";
import { openAiEnvironmentRoutes } from "./environments.ts";
import { openAiFileRoutes } from "./files.ts";
import { openAiSessionRoutes } from "./sessions.ts";
import { openAiTemplateRoutes } from "./templates.ts";

/** All routes of the OpenAI dialect. Their paths are relative to `/openai/v1/`. */
export const OPENAI_ROUTES: Route[] = [
  ...openAiTemplateRoutes,
  ...openAiEnvironmentRoutes,
  ...openAiSessionRoutes,
  ...openAiFileRoutes,
];
