// The tools by which the model sends, replies and finds its peers.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import { run } from "./cli.ts";

const optionalText = (description: string) => Type.Optional(Type.String({ description }));
const optionalSwitch = (description: string) => Type.Optional(Type.Boolean({ description }));

const shared = {
  document: Type.String({ description: "Markdown. Its reader sees nothing of this conversation." }),
  cwd: optionalText("The directory that the work is in, if that is not where you started."),
  retry_id: optionalText("Only for a retry: the id that the failed call gave."),
};

/** Joined by `=`, so that a value which begins with a dash stays a value. */
function flags(values: Record<string, string | boolean | undefined>): string[] {
  return Object.entries(values)
    .filter(([, value]) => value)
    .map(([name, value]) => (value === true ? `--${name}` : `--${name}=${value}`));
}

function result(text: string) {
  return { content: [{ type: "text" as const, text }], details: undefined };
}

export function registerTools(pi: ExtensionAPI): void {
  pi.registerTool({
    name: "xfer_send",
    label: "xfer send",
    description:
      "Send another agent a task or a note. Its reply arrives as a message: do not poll.",
    parameters: Type.Object({
      recipient: Type.String({ description: "A name that xfer_agents lists." }),
      ...shared,
      summary: optionalText("What is asked, in one line."),
      notify: optionalSwitch("Ask for no reply."),
      own_checkout: optionalSwitch("Tell the recipient to edit its own checkout, not yours."),
      reply_to: optionalText("The id of a handoff to you that this passes on."),
    }),
    async execute(_call, params, _signal, _onUpdate, ctx) {
      const options = flags({
        cwd: params.cwd,
        id: params.retry_id,
        summary: params.summary,
        notify: params.notify,
        "own-checkout": params.own_checkout,
        "reply-to": params.reply_to,
      });
      const args = ["send", ...options, "--", params.recipient, "-"];
      return result(await run(ctx.cwd, args, params.document));
    },
  });

  pi.registerTool({
    name: "xfer_reply",
    label: "xfer reply",
    description: "Answer a handoff. Send one reply to a task, and none to a notification.",
    parameters: Type.Object({
      id: Type.String({ description: "The id of the handoff to answer." }),
      ...shared,
      task: optionalSwitch("Ask for something back."),
    }),
    async execute(_call, params, _signal, _onUpdate, ctx) {
      const options = flags({ cwd: params.cwd, id: params.retry_id, task: params.task });
      const args = ["reply", ...options, "--", params.id, "-"];
      return result(await run(ctx.cwd, args, params.document));
    },
  });

  pi.registerTool({
    name: "xfer_agents",
    label: "xfer agents",
    description: "List the agents that you can send to.",
    parameters: Type.Object({}),
    async execute(_call, _params, _signal, _onUpdate, ctx) {
      return result(await run(ctx.cwd, ["agents"]));
    },
  });
}
