/** The tables of webhooks and their deliveries. */

import type { Ownership, Role } from "../../core/auth/access-control.ts";
import type { DeliveryState, WebhookEventType } from "../../core/session/webhooks.ts";
import type { Json, StoredValue } from "../../core/stored/format.ts";
import type { WebhookTarget, webhookPayloadFormat } from "../../core/stored/webhooks.ts";
import type { Encrypted } from "./encrypted-field.ts";

interface WebhooksTable extends Ownership {
  id: string;
  /** The webhook receives events for the sessions that this key can access, until the key is revoked. */
  key_id: string;
  role: Role;
  events: Json<WebhookEventType[]>;
  target: Encrypted<WebhookTarget>;
  created_at: number;
}

interface DeliveriesTable {
  session_id: string;
  id: string;
  webhook_id: string;
  payload: Json<StoredValue<typeof webhookPayloadFormat>>;
  state: DeliveryState;
  attempts: number;
  /** Null unless the delivery is pending. A sender advances it during an attempt, as a lease against other senders. */
  due_at: number | null;
  last_attempt_at: number | null;
  last_status: number | null;
  last_error: string | null;
  created_at: number;
}

export interface WebhookTables {
  webhooks: WebhooksTable;
  deliveries: DeliveriesTable;
}
