// Moves envelopes into the conversation, one a turn.
//
// While the agent is busy they wait here and not in pi's follow-up queue, which Esc empties
// without telling extensions.

import { setTimeout as sleep } from "node:timers/promises";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type Envelope, listen, run, Unreachable } from "./cli.ts";

const MESSAGE_TYPE = "xfer";
const POLL_MS = 100;
const RETRY_MS = 500;
/** A message that an idle pi has not taken in this long was dropped. */
const DROPPED_MS = 5000;

export class Inbox {
  constructor(
    private readonly pi: ExtensionAPI,
    private readonly ctx: ExtensionContext,
    private readonly signal: AbortSignal,
  ) {}

  /** Runs until `signal` aborts, or xfer fails for good. */
  async takeMail(takeOver: boolean): Promise<void> {
    for await (const envelope of listen(this.ctx.cwd, takeOver, this.signal)) {
      await this.deliver(envelope);
    }
  }

  private async deliver(envelope: Envelope): Promise<void> {
    const { id } = envelope.handoff;
    while (!this.hasEntered(id)) {
      while (!this.ctx.isIdle()) await this.pause(POLL_MS);
      if (await this.isFinished(id)) return;
      if (this.ctx.isIdle()) await this.offer(envelope);
    }
    await this.ack(id);
  }

  /** Starts a turn, and waits until the envelope has entered the conversation or was dropped. */
  private async offer({ text, handoff: { id } }: Envelope): Promise<void> {
    this.pi.sendMessage(
      { customType: MESSAGE_TYPE, content: text, display: true, details: id },
      { triggerTurn: true },
    );
    let idleMs = 0;
    while (idleMs < DROPPED_MS && !this.hasEntered(id)) {
      await this.pause(POLL_MS);
      idleMs = this.ctx.isIdle() ? idleMs + POLL_MS : 0;
    }
  }

  /** Asks the session's own record, so a repeat is spotted after a reload or a resume too. */
  private hasEntered(id: string): boolean {
    return this.ctx.sessionManager
      .getEntries()
      .some(
        (e) => e.type === "custom_message" && e.customType === MESSAGE_TYPE && e.details === id,
      );
  }

  /** A handoff may be cancelled, or expire, while it waits here. */
  private async isFinished(id: string): Promise<boolean> {
    const { state } = JSON.parse(await this.call("show", id)) as { state: string };
    return state !== "STATE_QUEUED" && state !== "STATE_DELIVERED";
  }

  private async ack(id: string): Promise<void> {
    try {
      await this.call("ack", id);
    } catch (error) {
      // A cancel got there first.
      if (!(await this.isFinished(id))) throw error;
    }
  }

  private async call(command: "show" | "ack", id: string): Promise<string> {
    for (;;) {
      try {
        return await run(this.ctx.cwd, [command, "--json", "--", id]);
      } catch (error) {
        if (!(error instanceof Unreachable)) throw error;
        await this.pause(RETRY_MS);
      }
    }
  }

  private pause(ms: number): Promise<void> {
    return sleep(ms, undefined, { signal: this.signal });
  }
}
