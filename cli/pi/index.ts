// Joins pi to xfer. pi's events go to `xfer hook`, and the tools come from `xfer mcp`.

import type {
  BoundaryResult,
  BoundaryState,
  ExtensionAPI,
  ExtensionContext,
} from "@earendil-works/pi-coding-agent";
import { report, stopAlerts } from "./hook.ts";
import { PROGRAM } from "./program.ts";
import { Waker } from "./waker.ts";

const message = (content: string) => ({ customType: "xfer", content, display: true });

/** Puts any mail in the conversation, and has the model called again. */
async function addMail(
  ctx: ExtensionContext,
  event: string,
  { outcome, entries }: BoundaryState,
): Promise<BoundaryResult | undefined> {
  // To xfer these events prove that the model had the earlier mail.
  if (outcome !== "completed") return;
  const mail = await report(ctx, event);
  if (!mail) return;
  return { entries: [...entries, { type: "custom_message", ...message(mail) }], continue: true };
}

export default function xfer(pi: ExtensionAPI): void {
  const waker = new Waker(pi);
  pi.registerMcpServer("xfer", { command: PROGRAM, args: ["mcp"], exposure: "direct" });

  pi.on("session_start", async (_event, ctx) => {
    await report(ctx, "start");
    waker.start(ctx);
  });

  pi.on("session_compact", async (_event, ctx) => {
    await report(ctx, "compacted");
  });

  pi.on("before_agent_start", async (event, ctx) => {
    waker.stop();
    const mail = await report(ctx, event.messageType === "user" ? "prompt" : "woken");
    return mail ? { message: message(mail) } : undefined;
  });

  let hasFailed = false;
  pi.on("turn_end", (event, ctx) => {
    hasFailed = event.outcome === "error";
    return event.toolResults.length > 0 ? addMail(ctx, "after_tools", event) : undefined;
  });

  pi.on("ui_prompt_start", async (_event, ctx) => {
    if (!ctx.isIdle()) await report(ctx, "asks_user");
  });

  pi.on("ui_prompt_end", async (_event, ctx) => {
    await report(ctx, "goes_on");
  });

  pi.on("agent_before_settle", (event, ctx) => addMail(ctx, "stop", event));

  pi.on("agent_settled", async (_event, ctx) => {
    await report(ctx, hasFailed ? "failed" : "settled");
    waker.start(ctx);
  });

  pi.on("session_shutdown", () => {
    waker.stop();
    stopAlerts();
  });
}
