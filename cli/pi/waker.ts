// Starts a turn when mail comes for an idle agent.

import { setTimeout as sleep } from "node:timers/promises";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { wakeUp } from "./hook.ts";

const POLL_MS = 100;

export class Waker {
  private waiting: AbortController | undefined;

  constructor(private readonly pi: ExtensionAPI) {}

  /** Waits for one wake-up, until `stop`. */
  start(ctx: ExtensionContext): void {
    this.stop();
    if (!ctx.hasUI) return;
    this.waiting = new AbortController();
    const { signal } = this.waiting;
    this.wake(ctx, signal).catch((error: Error) => {
      if (!signal.aborted) ctx.ui.notify(`xfer cannot wake this agent: ${error.message}`, "error");
    });
  }

  stop(): void {
    this.waiting?.abort();
  }

  private async wake(ctx: ExtensionContext, signal: AbortSignal): Promise<void> {
    const content = await wakeUp(ctx, signal);
    if (!content) return;
    // A busy pi would queue the message, and Esc empties that queue without telling extensions.
    while (!ctx.isIdle()) await sleep(POLL_MS, undefined, { signal });
    this.pi.sendMessage({ customType: "xfer", content, display: false }, { triggerTurn: true });
  }
}
