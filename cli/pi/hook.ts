// Runs `xfer hook`, which holds the rules for names, mail and acks. No shell is involved.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { type FSWatcher, watch } from "node:fs";
import { text } from "node:stream/consumers";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { PROGRAM } from "./program.ts";

/** The exit code of `xfer hook --wake` when mail has come. */
const WAKE = 2;

interface Answer {
  forModel?: string;
  systemMessage?: string;
  /** A file that changes when xfer has a line for the person. */
  watch?: string;
}

let alerts: FSWatcher | undefined;

async function run(ctx: ExtensionContext, event: string, flags: string[], signal?: AbortSignal) {
  const child = spawn(PROGRAM, ["hook", "--runtime", "pi", ...flags], { signal });
  // If it exits before it has read its input, its standard error says why.
  child.stdin.on("error", () => {});
  child.stdin.end(
    JSON.stringify({
      hook_event_name: event,
      session_id: ctx.sessionManager.getSessionId(),
      cwd: ctx.cwd,
      source: ctx.hasUI ? "session" : "one-shot",
    }),
  );
  const [[code], output, remark] = await Promise.all([
    once(child, "close"),
    text(child.stdout),
    text(child.stderr),
  ]);
  return { code: code as number | null, output, remark: remark.trim() };
}

/** Tells xfer of an event. Returns the mail that the model should see now, if any. */
export async function report(ctx: ExtensionContext, event: string): Promise<string | undefined> {
  const { output, remark } = await run(ctx, event, []);
  const { forModel, systemMessage, watch: file } = JSON.parse(output || "{}") as Answer;
  if (remark) ctx.ui.notify(remark, "warning");
  if (systemMessage) ctx.ui.notify(systemMessage, "info");
  if (file && ctx.hasUI) watchForAlerts(ctx, file);
  return forModel;
}

/** If an alert fails, the next event shows its line. */
function watchForAlerts(ctx: ExtensionContext, file: string): void {
  stopAlerts();
  alerts = watch(file, { persistent: false }, () => report(ctx, "alert").catch(() => {}));
  alerts.on("error", stopAlerts);
}

export function stopAlerts(): void {
  alerts?.close();
}

/** Returns the words of a wake-up once one is due, or nothing if xfer has stopped waiting. */
export async function wakeUp(ctx: ExtensionContext, signal: AbortSignal) {
  const { code, remark } = await run(ctx, "wait", ["--wake"], signal);
  return code === WAKE ? remark : undefined;
}
