// Joins a pi agent to xfer: mail starts a turn, and the model gets tools to send and reply.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Inbox } from "./inbox.ts";
import { registerTools } from "./tools.ts";

export default function xfer(pi: ExtensionAPI): void {
  let session: AbortController | undefined;

  registerTools(pi);
  pi.registerFlag("take-over", {
    description: "Claim the xfer name and its mail from whoever holds it",
    type: "boolean",
  });

  pi.on("session_start", (event, ctx) => {
    // A one-shot `pi -p` would take mail that is meant for the agent in this checkout.
    if (!ctx.hasUI) return;
    session?.abort();
    session = new AbortController();
    const { signal } = session;
    const takeOver = event.reason === "startup" && pi.getFlag("take-over") === true;
    new Inbox(pi, ctx, signal).takeMail(takeOver).catch((error: Error) => {
      if (!signal.aborted) ctx.ui.notify(`No mail until /reload. ${error.message}`, "error");
    });
  });

  pi.on("session_shutdown", () => session?.abort());
}
